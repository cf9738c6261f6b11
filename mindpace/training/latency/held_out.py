"""How far the cost model is off, on turns that it was not fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mindpace.measures import Estimate, percentile
from mindpace.training.latency.model import Turn, Values, check_enough, fit

FOLDS = 5


@dataclass(frozen=True)
class Errors:
    """Each turn's error is a share of its measured time."""

    median: Estimate
    mean: float
    p90: float

    def __str__(self) -> str:
        median = f"{self.median.value:.1%} [{self.median.low:.1%}, {self.median.high:.1%}]"
        return f"median {median}, mean {self.mean:.1%}, p90 {self.p90:.1%}"


@dataclass(frozen=True)
class HeldOut:
    model: Errors
    work: Errors
    """In when the first sound was ready, which leaves out the end-of-turn wait."""
    constant: Errors
    """The baseline: always the median of the other turns."""


def held_out_errors(turns: Sequence[Turn]) -> HeldOut:
    """Each fold is a stretch of time, since neighbouring turns share a call and the machine's load."""
    check_enough(turns)
    measured = np.array([turn.first_packet_ms for turn in turns])
    predicted, ready, constant = np.empty((3, len(turns)))
    for fold in np.array_split(np.arange(len(turns)), FOLDS):
        model = fit([*turns[: fold[0]], *turns[fold[-1] + 1 :]])
        predicted[fold] = [model.first_packet_ms(turns[index].work) for index in fold]
        ready[fold] = [model.ready_ms(turns[index].work) for index in fold]
        constant[fold] = np.median(np.delete(measured, fold))
    measured_ready = np.array([max(turn.ready_ms, 1) for turn in turns])
    return HeldOut(_errors(predicted, measured), _errors(ready, measured_ready), _errors(constant, measured))


def _errors(predicted: Values, measured: Values) -> Errors:
    shares = np.abs(predicted / measured - 1).tolist()
    return Errors(percentile(shares, 50), float(np.mean(shares)), percentile(shares, 90).value)
