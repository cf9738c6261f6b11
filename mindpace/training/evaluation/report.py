"""One run's scores, and their table."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from rich import box
from rich.table import Table
from rich.text import Text

from mindpace.clients.terminal import printable
from mindpace.measures import Estimate, mean_share, percentile, proportion, word_error
from mindpace.training.evaluation.results import Marked, Timing
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.evaluation.thoughts import HABITS, cites_sound, count_habits
from mindpace.training.rows import Row


@dataclass(frozen=True)
class Answered:
    row: Row
    heard: str
    """The last message, as the model got it."""
    reply: Reply
    timing: Timing | None = None
    divergence: Sequence[float] = ()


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
class Thinking:
    """Means are over all replies, so that thinking less often lowers them."""

    mean_words: float
    median_words: Estimate
    cites_sound: Score | None
    """Among the replies with a thought."""
    habits: dict[str, float]


@dataclass(frozen=True)
class Latency:
    """A turn that was cut off or not answered ranks as infinitely slow, so that no miss can improve it."""

    first_packet_p50_ms: Estimate
    first_packet_p95_ms: Estimate
    cut_off: Score | None
    longest_stall_ms: float
    word_error: float | None


@dataclass(frozen=True)
class Scores:
    accuracy: Score | None
    tasks: dict[str, Score]
    needless_calls: Score | None
    thought: Score | None
    cut_short: Score | None
    failed: Score | None
    unjudged: Score | None
    categories: dict[str, Score]
    marks: dict[str, Estimate]
    thinking: Thinking | None
    latency: Latency | None


def score(replies: Sequence[Marked]) -> Scores:
    marks: defaultdict[str, list[float]] = defaultdict(list)
    for each in replies:
        for name, shares in each.marks.items():
            marks[f"{each.task}, {name}"] += shares
    return Scores(
        accuracy=Score.among(each.right for each in replies),
        tasks=_by_name((each.task, each.right) for each in replies),
        needless_calls=Score.among(each.needless_call for each in replies),
        thought=Score.among(bool(each.thought) for each in replies),
        cut_short=Score.among(each.cut_short for each in replies),
        failed=Score.among(each.failure is not None for each in replies),
        unjudged=Score.among(each.unjudged for each in replies),
        categories=_by_name(
            (f"{kind}: {name}", each.right) for each in replies for kind, name in each.groups.items() if name
        ),
        marks={name: mean_share(shares) for name, shares in marks.items() if shares},
        thinking=_thinking([each.thought.strip() for each in replies]),
        latency=_latency(replies),
    )


def as_table(scores: Scores) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("")
    for heading in ("Rows", "Value", "95% interval"):
        table.add_column(heading, justify="right")
    for cells in figures(scores):
        table.add_row(*map(Text, cells))
    return table


def figures(scores: Scores) -> Iterator[tuple[str, str, str, str]]:
    """A label, the rows counted, the value and its interval, as they are printed."""
    right = [*scores.tasks.items(), ("all", scores.accuracy if len(scores.tasks) > 1 else None)]
    yield from _shares((f"Right: {name}", found) for name, found in [*right, *scores.categories.items()])
    for name, mean in scores.marks.items():
        yield printable(f"Score: {name}"), "", *_spelt(mean, ".1%")
    yield from _shares([("Needless calls", scores.needless_calls)])
    rare = {"Cut short": scores.cut_short, "Failed": scores.failed, "No verdict": scores.unjudged}
    yield from _shares((label, found) for label, found in rare.items() if found and found.count)
    if thinking := scores.thinking:
        yield from _shares([("Thought first", scores.thought), ("Thought cites sound", thinking.cites_sound)])
        yield "Thought words, mean", "", f"{thinking.mean_words:.1f}", ""
        yield "Thought words, median", "", *_spelt(thinking.median_words, ".0f")
        for habit, times in thinking.habits.items():
            yield f"{habit.replace('_', '-').capitalize()} a reply", "", f"{times:.2f}", ""
    if latency := scores.latency:
        yield "First packet, median ms", "", *_spelt(latency.first_packet_p50_ms, ".0f")
        yield "First packet, p95 ms", "", *_spelt(latency.first_packet_p95_ms, ".0f")
        yield from _shares([("Cut off", latency.cut_off)])
        yield "Longest stall, ms", "", f"{latency.longest_stall_ms:.0f}", ""
        if latency.word_error is not None:
            yield "Word error", "", f"{latency.word_error:.1%}", ""


def _shares(scores: Iterable[tuple[str, Score | None]]) -> Iterator[tuple[str, str, str, str]]:
    for label, found in scores:
        if found:
            yield printable(label), f"{found.count}/{found.of}", *_spelt(found.rate, ".1%")


def _spelt(estimate: Estimate, form: str) -> tuple[str, str]:
    numbers = estimate.value, estimate.low, estimate.high
    value, low, high = ("missed" if math.isinf(number) else format(number, form) for number in numbers)
    return value, f"{low} to {high}"


def _by_name(verdicts: Iterable[tuple[str, bool | None]]) -> dict[str, Score]:
    named = defaultdict(list)
    for name, verdict in verdicts:
        named[name].append(verdict)
    return {name: found for name in sorted(named) if (found := Score.among(named[name]))}


def _thinking(thoughts: Sequence[str]) -> Thinking | None:
    if not any(thoughts):
        return None
    words, counts = [len(thought.split()) for thought in thoughts], [count_habits(thought) for thought in thoughts]
    habits = {habit: fmean(count[habit] for count in counts) for habit in HABITS}
    return Thinking(fmean(words), percentile(words, 50), Score.among(map(cites_sound, filter(None, thoughts))), habits)


def _latency(replies: Sequence[Marked]) -> Latency | None:
    if not (timings := [each.timing for each in replies if each.timing]):
        return None
    waits = [math.inf if each.cut_off or each.first_packet_ms is None else each.first_packet_ms for each in timings]
    worded = [(each.timing.wording, each.asked) for each in replies if each.timing and each.timing.wording]
    return Latency(
        percentile(waits, 50),
        percentile(waits, 95),
        Score.among(each.cut_off for each in timings),
        max(each.longest_stall_ms for each in timings),
        word_error(*zip(*worded, strict=True)) if worded else None,
    )
