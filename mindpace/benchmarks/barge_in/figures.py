"""The figures that sum up a server's cases, and the thresholds that can be set on them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from mindpace.benchmarks.barge_in.results import Result
from mindpace.benchmarks.barge_in.scenarios import Kind
from mindpace.benchmarks.barge_in.verdicts import Verdict
from mindpace.benchmarks.reports import as_ms, ms_with_interval, rate_with_interval
from mindpace.errors import MindpaceError
from mindpace.measures import Estimate, percentile, proportion

Reader = Callable[[Verdict], float | None]
"""A case's value, or None to leave the case out."""


@dataclass(frozen=True)
class Figure:
    estimate: Estimate
    cases: int
    text: str


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    kind: Kind
    read: Reader
    form: Literal["rate", "total", "p50", "p95"] = "rate"
    more_is_better: bool = False

    def of(self, results: Sequence[Result]) -> Figure | None:
        values = [v for result in results if result.kind == self.kind and (v := self.read(result.verdict)) is not None]
        if not values:
            return None
        count, total = len(values), sum(values)
        if self.form == "rate":
            rate = proportion(int(total), count)
            return Figure(rate, count, f"{total:.0f}/{count} {rate_with_interval(rate, decimals=1)}")
        if self.form == "total":
            minutes = sum(result.seconds for result in results if result.kind == self.kind) / 60
            text = "unknown" if math.isinf(total) else f"{total:.0f} in {minutes:.1f} min"
            return Figure(Estimate(total, total, total), count, text)
        estimate = percentile(values, int(self.form[1:]))
        return Figure(estimate, count, ms_with_interval(estimate))


def _passes(kind: Kind, label: str) -> Measure:
    return Measure(kind, label, kind, lambda verdict: verdict.outcome == "passed", more_is_better=True)


def _times(name: str, label: str, kind: Kind, read: Reader) -> list[Measure]:
    return [Measure(f"{name}-{form}", f"  {label}, {form}", kind, read, form) for form in ("p50", "p95")]


def _has_answer(verdict: Verdict) -> bool:
    return verdict.answer_ms is not None


def _or_worst(value: float | None) -> float:
    """So that a server cannot gain by missing a case."""
    return math.inf if value is None else value


MEASURES = {
    measure.name: measure
    for measure in (
        _passes("interruption", "Interruptions obeyed"),
        *_times("quiet", "Time to quiet", "interruption", lambda verdict: _or_worst(verdict.quiet_ms)),
        *_times("obeyed-quiet", "Quiet, obeyed only", "interruption", lambda verdict: verdict.quiet_ms),
        Measure("new-answer", "  Answered anew", "interruption", _has_answer, more_is_better=True),
        *_times("new-answer", "Time to new answer", "interruption", lambda verdict: verdict.answer_ms),
        _passes("backchannel", "Survived a backchannel"),
        Measure("backchannel-held-p50", "  Held for it, p50", "backchannel", lambda verdict: verdict.held_ms, "p50"),
        _passes("noise", "Survived a noise"),
        _passes("echo", "Survived its own echo"),
        *_times("echo-held", "Held for the echo", "echo", lambda verdict: verdict.held_ms),
        _passes("echo-interruption", "Obeyed through echo"),
        *_times("echo-quiet", "Quiet through echo", "echo-interruption", lambda verdict: _or_worst(verdict.quiet_ms)),
        _passes("hesitation", "Hesitations heard out"),
        Measure("spoke-into-pause", "  Spoke into the pause", "hesitation", lambda verdict: verdict.cut_off),
        *_times("hesitation-answer", "Answer after it", "hesitation", lambda verdict: verdict.answer_ms),
        _passes("one-word", "One-word turns answered"),
        *_times("one-word-answer", "Answer to the word", "one-word", lambda verdict: verdict.answer_ms),
        _passes("silence", "Silence left alone"),
        Measure(
            "invented-turns", "  Turns invented", "silence", lambda verdict: _or_worst(verdict.invented_turns), "total"
        ),
    )
}


def cells(results: Sequence[Result]) -> dict[str, str]:
    """A server's column. Every server that ran the same cases gets the same labels."""
    column: dict[str, str] = {}
    for measure in MEASURES.values():
        sources = dict.fromkeys(result.source for result in results if result.kind == measure.kind)
        parts = {measure.label: results} if sources else {}
        if measure.name == measure.kind and len(sources) > 1:
            parts |= {f"  {measure.kind}, {s}": [r for r in results if r.source == s] for s in sources}
        column |= {label: figure.text if (figure := measure.of(part)) else "-" for label, part in parts.items()}
    outcomes = Counter(result.verdict.outcome for result in results)
    return column | {
        "Not set up": str(outcomes["not_set_up"]),
        "Failed": str(outcomes["failed"]),
        "Caller's own worst lag": as_ms(max(result.microphone_lag_ms for result in results)),
    }


@dataclass(frozen=True)
class Requirement:
    measure: Measure
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        name, _, written = (part.strip() for part in text.lower().partition("="))
        if (measure := MEASURES.get(name.replace("_", "-"))) is None:
            raise MindpaceError(f"--require {text}: expected NAME=VALUE, with a name from {', '.join(MEASURES)}")
        is_rate = measure.form == "rate"
        try:
            bound = float(f"{written[:-1].strip()}e-2" if is_rate and written.endswith("%") else written)
        except ValueError:
            bound = math.nan
        if not (0 <= bound <= 1 if is_rate else 0 <= bound < math.inf):
            expected = "a rate from 0 to 1, or a percentage with its sign" if is_rate else "a number, 0 or more"
            raise MindpaceError(f"--require {text}: expected {expected}")
        return cls(measure, bound)

    def __str__(self) -> str:
        return f"{self.measure.name} {'at least' if self.measure.more_is_better else 'at most'} {self.bound:g}"

    def shortfall(self, results: Sequence[Result]) -> str | None:
        """What was measured instead, unless the requirement is met."""
        if (figure := self.measure.of(results)) is None:
            return "no case gave a value"
        value = figure.estimate.value
        return None if (value >= self.bound if self.measure.more_is_better else value <= self.bound) else figure.text
