"""A detector's figures. Real is the positive class, and a higher score means more real."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from mindpace.measures import CONFIDENCE, Estimate, mean_share
from mindpace.training.hir_sdd.samples import Sample

DRAWS = 500

Values = NDArray[np.float64]
Metric = Callable[[NDArray[np.bool_], Values], float]
"""Of which clips are real, and a value for each."""


def accuracy(real: NDArray[np.bool_], scores: Values) -> float:
    return float(np.mean((scores >= 0) == real))


def balanced_accuracy(real: NDArray[np.bool_], scores: Values) -> float:
    return float(np.mean(scores[real] >= 0) + np.mean(scores[~real] < 0)) / 2


def f1(real: NDArray[np.bool_], scores: Values) -> float:
    return float(2 * np.sum(scores[real] >= 0) / (np.sum(scores >= 0) + real.sum()))


def equal_error_rate(real: NDArray[np.bool_], scores: Values) -> float:
    """Where false accepts meet false rejects, on a line between thresholds. A score at the threshold is accepted."""
    thresholds = np.append(np.unique(scores), np.inf)
    rejected = np.searchsorted(np.sort(scores[real]), thresholds) / real.sum()
    accepted = 1 - np.searchsorted(np.sort(scores[~real]), thresholds) / (~real).sum()
    return float(np.interp(0, rejected - accepted, rejected))


def mean(real: NDArray[np.bool_], values: Values) -> float:
    return float(values.mean())


def jaccard(first: Collection[object], second: Collection[object]) -> float:
    either = {*first, *second}
    return len({*first} & {*second}) / len(either) if either else 1


def estimate(metric: Metric, samples: Sequence[Sample], values: Sequence[float]) -> Estimate:
    """Clips of one speaker are alike, so the bootstrap draws speakers.

    With few speakers or no errors that is too narrow, so the interval also spans Wilson's for the number of recordings.
    """
    real, scores = np.array([not sample.fake for sample in samples]), np.array(values, np.float64)
    speakers = np.unique([sample.speaker for sample in samples], return_inverse=True)[1]
    groups = np.split(np.argsort(speakers), np.cumsum(np.bincount(speakers))[:-1])
    value, random = metric(real, scores), np.random.default_rng(0)
    draws = (np.concatenate([groups[at] for at in random.choice(len(groups), len(groups))]) for _ in range(DRAWS))
    found = [metric(real[draw], scores[draw]) for draw in draws if {*np.unique(real[draw])} == {*np.unique(real)}]
    low, high = np.quantile([value, *found], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    least = mean_share([value] * len({sample.source for sample in samples}))
    return Estimate(value, float(max(0, min(low, least.low))), float(min(1, max(high, least.high))))
