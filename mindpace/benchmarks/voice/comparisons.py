"""A figure of a voice beside its baseline, on the same sentences, with a paired bootstrap interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mindpace.measures import CONFIDENCE, Estimate

RESAMPLES = 2000


@dataclass(frozen=True)
class Target:
    relation: Literal["<=", ">=", "<", ">"]
    bound: float

    def met_by(self, change: Estimate) -> bool:
        """A tolerance applies to the estimate. A direction, which is strict, must hold over the whole interval."""
        return {
            "<=": change.value <= self.bound,
            ">=": change.value >= self.bound,
            "<": change.high < self.bound,
            ">": change.low > self.bound,
        }[self.relation]


@dataclass(frozen=True)
class Comparison:
    figure: str
    value: float
    baseline: float
    change: Estimate
    """The difference, or for a time the ratio."""
    target: Target
    met: bool


def difference(
    figure: str, values: Sequence[float], baseline: Sequence[float], target: Target, weights: Sequence[int] = ()
) -> Comparison:
    """Of weighted means. A pair in which either could not be measured is left out."""
    rows = np.array([values, baseline, weights or [1] * len(values)], np.float64)
    rows = rows[:, np.isfinite(rows).all(axis=0)]
    if not rows.size:
        return Comparison(figure, math.nan, math.nan, Estimate(math.nan, math.nan, math.nan), target, met=False)
    change = _bootstrap(rows, lambda drawn: np.average(drawn[0] - drawn[1], weights=drawn[2]))
    value, base = np.average(rows[:2], axis=1, weights=rows[2]).tolist()
    return Comparison(figure, value, base, change, target, target.met_by(change))


def ratio(figure: str, values: Sequence[float], baseline: Sequence[float], target: Target) -> Comparison:
    """Of medians."""
    rows = np.array([values, baseline], np.float64)
    change = _bootstrap(rows, lambda drawn: np.median(drawn[0]) / np.median(drawn[1]))
    value, base = np.median(rows, axis=1).tolist()
    return Comparison(figure, value, base, change, target, target.met_by(change))


def _bootstrap(rows: NDArray[np.float64], statistic: Callable[[NDArray[np.float64]], np.floating]) -> Estimate:
    if rows.shape[1] < 2:  # One pair says nothing about the spread.
        return Estimate(float(statistic(rows)), math.nan, math.nan)
    draws = np.random.default_rng(0).integers(rows.shape[1], size=(RESAMPLES, rows.shape[1]))
    low, high = np.quantile([statistic(rows[:, draw]) for draw in draws], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(float(statistic(rows)), float(low), float(high))
