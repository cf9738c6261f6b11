"""Runs side by side, or one run under several conditions, each paired row by row with the first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from scipy import stats

from mindpace.clients.terminal import printable
from mindpace.errors import MindpaceError
from mindpace.measures import CONFIDENCE, Estimate
from mindpace.training.evaluation import gap
from mindpace.training.evaluation.items import RATING
from mindpace.training.evaluation.report import figures, score
from mindpace.training.evaluation.results import Marked, read_results


@dataclass(frozen=True)
class Change:
    """From a baseline, on the rows that both have scored."""

    rows: int
    better: int
    worse: int
    difference: Estimate


def paired_change(before: Sequence[float], after: Sequence[float]) -> Change:
    """For each row's share, such as 1 for right and 0 for wrong.

    The interval is Bonett and Price's: a gain and a loss are added, so that it has a width though no row has changed.
    """
    changes = np.subtract(after, before, dtype=float)
    padded = np.append(changes, [1, -1])
    reach = stats.norm.ppf((1 + CONFIDENCE) / 2) * padded.std() / np.sqrt(len(padded))
    mean, (low, high) = float(changes.mean()), np.clip([padded.mean() - reach, padded.mean() + reach], -1, 1).tolist()
    difference = Estimate(mean, min(low, mean), max(high, mean))
    return Change(len(changes), int((changes > 0).sum()), int((changes < 0).sum()), difference)


def change(pairs: Sequence[tuple[Marked, Marked]]) -> Change | None:
    merits = [(_merit(before), _merit(after)) for before, after in pairs]
    scored = [(before, after) for before, after in merits if before is not None and after is not None]
    return paired_change(*zip(*scored, strict=True)) if scored else None


def variants(replies: Sequence[Marked]) -> dict[str, list[tuple[Marked, Marked]]]:
    """By condition, the replies under it, each after the plain reply to its row."""
    found: dict[str, list[tuple[Marked, Marked]]] = {}
    for each in replies:
        for name, variant in each.variants.items():
            found.setdefault(name, []).append((each, variant))
    return found


def side_by_side(name: str, first: Sequence[Marked], others: dict[str, list[tuple[Marked, Marked]]]) -> Table:
    columns = [_cells(first), *(_cells([after for _, after in pairs], change(pairs)) for pairs in others.values())]
    table = Table(box=box.SIMPLE_HEAD, caption="95% intervals in brackets. Changes are from the first column.")
    table.add_column("")
    for heading in (name, *others):
        table.add_column(Text(printable(heading)), justify="right", overflow="fold")
    for label in dict.fromkeys(label for column in columns for label in column):
        table.add_row(Text(label), *(Text(column.get(label, "-")) for column in columns))
    return table


def compare(files: Sequence[Path]) -> None:
    """On the rows that all have, so that the columns differ only in what was run."""
    if len(set(files)) < max(2, len(files)):
        raise MindpaceError("--compare needs two or more different files that `mindpace eval` wrote")
    first, *others = runs = [_by_row(read_results(file).replies) for file in files]
    shared = [key for key in first if all(key in run for run in others)]
    if not shared:
        raise MindpaceError("these runs have no row in common")
    pairs = {}
    for file, run in zip(files[1:], others, strict=True):
        if odd := next((first[key].id for key in shared if run[key].expected != first[key].expected), None):
            raise MindpaceError(f"{files[0]} and {file} are runs on different rows: {odd!r} has another answer")
        pairs[str(file)] = [(first[key], run[key]) for key in shared]
    Console().print(side_by_side(str(files[0]), [first[key] for key in shared], pairs))
    print_gaps({str(file): [run[key] for key in shared] for file, run in zip(files, runs, strict=True)})
    if any(len(run) > len(shared) for run in runs):
        print(f"Only the {len(shared)} rows that every run has are counted.")


def print_gaps(runs: Mapping[str, Sequence[Marked]]) -> None:
    """For runs with `--gap`. Each is measured from the first's text, so that a loss in reading closes no gap."""
    first, *_ = runs.values()
    text, before = gap.verdicts(first, gap.TEXT), gap.verdicts(first, gap.AUDIO)
    for name, replies in runs.items():
        if not text or len(audio := gap.verdicts(replies, gap.AUDIO)) != len(text):
            continue
        parts = [f"audio-text gap, points: {_points(paired_change(audio, text).difference)}"]
        if replies is not first:
            cut = gap.reduction(text, before, audio)
            parts.append(f"reduction, %: {_points(cut) if cut else 'the first run has no clear gap'}")
            parts.append(f"change on text: {_points(paired_change(text, gap.verdicts(replies, gap.TEXT)).difference)}")
        print(printable(f"{name or 'This run'}: {'; '.join(parts)}"))


def _points(share: Estimate) -> str:
    return f"{100 * share.value:+.1f} [{100 * share.low:+.1f} to {100 * share.high:+.1f}]"


def _merit(reply: Marked) -> float | None:
    return float(reply.right) if reply.right is not None else next(iter(reply.marks.get(RATING, ())), None)


def _by_row(replies: Sequence[Marked]) -> dict[tuple[str, str, int], Marked]:
    """Files in one folder may use the same ids."""
    seen: Counter[tuple[str, str]] = Counter()
    rows = {}
    for each in replies:
        seen[each.task, each.id] += 1
        rows[each.task, each.id, seen[each.task, each.id]] = each
    return rows


def _cells(replies: Sequence[Marked], found: Change | None = None) -> dict[str, str]:
    cells = {"Rows": str(len(replies))}
    for label, _, value, interval in figures(score(replies)):
        cells[label] = f"{value} [{interval}]" if interval else value
    cells |= {f"Divergence, {tokens}": f"{mean:.2f}" for tokens, mean in gap.by_position(replies)}
    if found:
        cells["Change, points"] = _points(found.difference)
        cells |= {"Flipped to right": str(found.better), "Flipped to wrong": str(found.worse)}
    return cells
