"""Sums up one server's turns."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import median

from mindpace.benchmarks.latency.turns import Turn
from mindpace.measures import Estimate, percentile, proportion, word_error

LONG_STALL_MS = 100
SETTLED = slice(40, 60)  # By these turns of a call, its history is as long as a server is likely to keep.
LATEST = slice(-20, None)


@dataclass(frozen=True)
class Percentiles:
    p50: Estimate
    p95: Estimate


@dataclass(frozen=True)
class Summary:
    """`first_packet_ms` ranks every turn that was not answered as infinitely slow, so no miss can improve it."""

    turns: int
    answered: int
    cut_off: int
    unanswered: int
    failed: int
    split: int
    error_events: int
    first_packet_ms: Percentiles
    answered_first_packet_ms: Percentiles | None
    cut_off_rate: Estimate
    longest_stall_ms: float
    long_stalls: int
    word_error: float | None
    server_minus_client_median_ms: float | None
    server_minus_client_worst_ms: float | None
    stage_medians_ms: dict[str, float]
    worst_microphone_lag_ms: float
    drift: float | None
    """In the longest call, if it has 80 turns: the median of the last 20 over that of turns 41 to 60."""
    last_number_ms: Estimate | None
    """The median, if most replies state a number. The others rank as infinitely slow."""


def summarise(turns: list[Turn]) -> Summary:
    outcomes = Counter(turn.outcome for turn in turns)
    latencies = [turn.first_packet_ms for turn in turns if turn.first_packet_ms is not None]
    stalls = [stall for turn in turns for stall in turn.stalls_ms]
    differences = [
        round(turn.server_first_packet_ms - turn.first_packet_ms, 1)
        for turn in turns
        if turn.server_first_packet_ms is not None and turn.first_packet_ms is not None
    ]
    stages = dict.fromkeys(stage for turn in turns for stage in turn.stages_ms)
    last_number = percentile([turn.last_number_ms or math.inf for turn in turns], 50)
    return Summary(
        turns=len(turns),
        answered=outcomes["answered"],
        cut_off=outcomes["cut_off"],
        unanswered=outcomes["unanswered"],
        failed=outcomes["failed"],
        split=sum(turn.split for turn in turns),
        error_events=sum(len(turn.errors) for turn in turns),
        first_packet_ms=_percentiles(latencies + [math.inf] * (len(turns) - len(latencies))),
        answered_first_packet_ms=_percentiles(latencies) if latencies else None,
        cut_off_rate=proportion(outcomes["cut_off"], len(turns)),
        longest_stall_ms=max(stalls, default=0.0),
        long_stalls=sum(stall > LONG_STALL_MS for stall in stalls),
        word_error=_word_error(turns),
        server_minus_client_median_ms=median(differences) if differences else None,
        server_minus_client_worst_ms=max(differences, key=abs, default=None),
        stage_medians_ms={
            stage: median(turn.stages_ms[stage] for turn in turns if stage in turn.stages_ms) for stage in stages
        },
        worst_microphone_lag_ms=max(turn.microphone_lag_ms for turn in turns),
        drift=_drift(turns),
        last_number_ms=last_number if last_number.value < math.inf else None,
    )


def ratio(percentiles: Percentiles | None, baseline: Percentiles | None, name: str) -> float | None:
    """One percentile as a multiple of the baseline's, where both are finite."""
    if percentiles is None or baseline is None:
        return None
    value, base = getattr(percentiles, name).value, getattr(baseline, name).value
    return float(value / base) if value < math.inf and 0 < base < math.inf else None


def _percentiles(latencies: list[float]) -> Percentiles:
    return Percentiles(percentile(latencies, 50), percentile(latencies, 95))


def _drift(turns: list[Turn]) -> float | None:
    [(longest, _)] = Counter(turn.call for turn in turns).most_common(1)
    latencies = [turn.first_packet_ms or math.inf for turn in turns if turn.call == longest]
    if len(latencies[SETTLED.stop :]) < -LATEST.start:
        return None
    return median(latencies[LATEST]) / median(latencies[SETTLED])


def _word_error(turns: list[Turn]) -> float | None:
    """A missing transcript counts as every word missed, unless the server gives none at all."""
    scored = [turn for turn in turns if turn.reference]
    if all(turn.transcript is None for turn in scored):
        return None
    return word_error([turn.reference or "" for turn in scored], [turn.transcript or "" for turn in scored])
