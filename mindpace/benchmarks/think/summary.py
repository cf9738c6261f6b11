"""Sums up each mode, and compares the modes on the problems that they share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from mindpace.benchmarks.latency.summary import LONG_STALL_MS
from mindpace.benchmarks.think.results import Part, Result
from mindpace.core.numbers import numbers
from mindpace.core.thinking import Mode
from mindpace.measures import CONFIDENCE, Estimate, percentile, word_error
from mindpace.training.evaluation.report import Score

MODES: tuple[Mode, ...] = get_args(Mode)
RESAMPLES = 4000

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Times:
    """A time that was never reached ranks as infinitely slow."""

    first_packet_p50_ms: Estimate
    first_packet_p95_ms: Estimate
    answer_p50_ms: Estimate
    answer_p95_ms: Estimate
    longest_stall_ms: float
    stalled: Score | None
    cut_off: Score | None


@dataclass(frozen=True)
class ModeSummary:
    accuracy: Score | None
    thought: Score | None
    word_error: float | None
    numbers_heard: Score | None
    """The problems whose transcript has just the numbers that were written."""
    live_accuracy: Score | None
    live_numbers_heard: Score | None
    times: Times | None
    failed: int


@dataclass(frozen=True)
class Comparison:
    """Each is None unless its modes have problems in common and it has a finite value."""

    gain_of_full_over_off: Estimate | None
    share_that_speak_first_keeps: Estimate | None
    first_packet_speak_first_over_off: Estimate | None
    answer_speak_first_over_full: Estimate | None


def summarise(results: Sequence[Result]) -> dict[Mode, ModeSummary]:
    return {mode: _summary(own) for mode in MODES if (own := [each for each in results if each.mode == mode])}


def compare(results: Sequence[Result]) -> Comparison:
    def paired(
        part: Part, modes: Sequence[Mode], value: Callable[[Result], float | None], statistic: Callable[..., Values]
    ) -> Estimate | None:
        found = {(each.mode, each.case): _or_never(value(each)) for each in results if each.part == part}
        shared = sorted({case for _, case in found if all((mode, case) in found for mode in modes)})
        return _bootstrap(statistic, np.array([[found[mode, case] for case in shared] for mode in modes], float))

    def share(off: Values, full: Values, early: Values) -> Values:
        gain = (full - off).mean(-1)
        return np.where(gain > 0, (early - off).mean(-1) / gain, np.nan)

    def ratio(times: Values, baseline: Values) -> Values:
        over, under = (np.quantile(each, 0.5, axis=-1, method="inverted_cdf") for each in (times, baseline))
        return np.where(np.isfinite(under), over / under, np.nan)

    return Comparison(
        paired("simulated", ("off", "full"), lambda each: each.right, lambda off, full: (full - off).mean(-1)),
        paired("simulated", ("off", "full", "speak-first"), lambda each: each.right, share),
        paired("live", ("speak-first", "off"), lambda each: each.first_packet_ms, ratio),
        paired("live", ("speak-first", "full"), lambda each: each.answer_ms, ratio),
    )


def _bootstrap(statistic: Callable[..., Values], table: Values) -> Estimate | None:
    """`table` is [modes, problems]. A resample for which the statistic is undefined widens both ends."""
    if not (count := table.shape[1]):
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(*table))
        resampled = statistic(*table[:, np.random.default_rng(0).integers(count, size=(RESAMPLES, count))])
    tail = (1 - CONFIDENCE) / 2
    low, high = (
        float(np.quantile(np.where(np.isnan(resampled), undefined, resampled), level, method="inverted_cdf"))
        for undefined, level in ((-math.inf, tail), (math.inf, 1 - tail))
    )
    return Estimate(value, low, high) if math.isfinite(value) else None


def _summary(results: Sequence[Result]) -> ModeSummary:
    simulated, live = ([each for each in results if each.part == part] for part in get_args(Part))
    known = [each for each in simulated if each.written]
    return ModeSummary(
        accuracy=Score.among(each.right for each in simulated),
        thought=Score.among(bool(each.reply.thought) for each in simulated),
        word_error=word_error([each.written for each in known], [each.heard for each in known]) if known else None,
        numbers_heard=_numbers_heard(simulated),
        live_accuracy=Score.among(each.right for each in live),
        live_numbers_heard=_numbers_heard(live),
        times=_times(live) if live else None,
        failed=sum(each.reply.failure is not None for each in results),
    )


def _numbers_heard(results: Sequence[Result]) -> Score | None:
    return Score.among(numbers(each.heard) == numbers(each.written) for each in results if each.written)


def _times(live: Sequence[Result]) -> Times:
    first, answer = [_or_never(each.first_packet_ms) for each in live], [_or_never(each.answer_ms) for each in live]
    return Times(
        percentile(first, 50),
        percentile(first, 95),
        percentile(answer, 50),
        percentile(answer, 95),
        longest_stall_ms=max(each.longest_stall_ms for each in live),
        stalled=Score.among(each.longest_stall_ms > LONG_STALL_MS for each in live),
        cut_off=Score.among(each.cut_off for each in live),
    )


def _or_never(value: float | None) -> float:
    return math.inf if value is None else value
