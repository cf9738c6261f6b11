"""An evaluation's scores, as a table and as JSON with every reply."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from mindpace import atomic
from mindpace.clients.terminal import printable
from mindpace.measures import Estimate, proportion
from mindpace.training.evaluation.scoring import Reply, calls_needlessly, is_right
from mindpace.training.rows import Row

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Answered:
    row: Row
    heard: str
    """The last message, as the model got it."""
    reply: Reply


@dataclass(frozen=True)
class Score:
    count: int
    of: int
    rate: Estimate

    @classmethod
    def among(cls, outcomes: Iterable[bool | None]) -> "Score | None":
        counted = [outcome for outcome in outcomes if outcome is not None]
        return cls(sum(counted), len(counted), proportion(sum(counted), len(counted))) if counted else None


@dataclass(frozen=True)
class Scores:
    accuracy: Score | None
    tasks: dict[str, Score]
    needless_calls: Score | None
    thought: Score | None
    cut_short: Score | None
    failed: Score | None


def score(answered: Sequence[Answered]) -> Scores:
    verdicts: dict[str, list[bool | None]] = {}
    for each in answered:
        verdicts.setdefault(each.row.task, []).append(is_right(each.row, each.reply))
    return Scores(
        accuracy=Score.among(verdict for task in verdicts.values() for verdict in task),
        tasks={task: found for task in sorted(verdicts) if (found := Score.among(verdicts[task]))},
        needless_calls=Score.among(calls_needlessly(each.row, each.reply) for each in answered),
        thought=Score.among(bool(each.reply.thought) for each in answered),
        cut_short=Score.among(each.reply.cut_short for each in answered),
        failed=Score.among(each.reply.failure is not None for each in answered),
    )


def as_table(scores: Scores) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("")
    for heading in ("Rows", "Share", "95% interval"):
        table.add_column(heading, justify="right")
    right = [*scores.tasks.items(), ("all", scores.accuracy if len(scores.tasks) > 1 else None)]
    others = {"Thought first": scores.thought, "Cut short": scores.cut_short, "Failed": scores.failed}
    for label, found in [
        *((f"Right: {printable(task)}", found) for task, found in right),
        ("Needless calls", scores.needless_calls),
        *((label, found) for label, found in others.items() if found and found.count),
    ]:
        if found:
            rate = found.rate
            table.add_row(
                Text(label), f"{found.count}/{found.of}", f"{rate.value:.1%}", f"{rate.low:.1%} to {rate.high:.1%}"
            )
    return table


def write_json(path: Path, settings: dict[str, object], answered: Sequence[Answered], *, complete: bool) -> None:
    replies = [
        {
            "id": each.row.id,
            "task": each.row.task,
            "asked": each.heard,
            "expected": call.model_dump() if (call := each.row.messages[-1].call) else each.row.answers,
            **asdict(each.reply),
            "right": is_right(each.row, each.reply),
        }
        for each in answered
    ]
    report = {"format_version": FORMAT_VERSION, "complete": complete, "settings": settings}
    report |= {"scores": asdict(score(answered)), "replies": replies}
    atomic.write(path, f"{json.dumps(report, indent=2, ensure_ascii=False)}\n".encode(errors="replace"))
