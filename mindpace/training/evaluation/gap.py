"""The gap between a model's answers to typed questions and to their sound alone."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from scipy import special

from mindpace.formulation.language_model import Logits
from mindpace.measures import CONFIDENCE, Estimate
from mindpace.training.evaluation.results import Marked

TEXT, AUDIO = "text alone", "audio alone"
RESAMPLES = 2000


def reduction(text: Sequence[bool], before: Sequence[bool], after: Sequence[bool]) -> Estimate | None:
    """The share of the gap that training closed. The first two are the starting model's verdicts, on the same rows.

    The interval is a bootstrap over rows. None if a resampling may leave no gap to close.
    """
    gaps, gains = np.subtract(text, before, dtype=float), np.subtract(after, before, dtype=float)
    kinds, counts = np.unique(np.stack([gaps, gains], axis=1), axis=0, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(gaps), counts / len(gaps), RESAMPLES) @ kinds
    tail = (1 - CONFIDENCE) / 2
    if np.quantile(drawn[:, 0], tail) <= 0:
        return None
    drawn = drawn[drawn[:, 0] > 0]
    low, high = np.quantile(drawn[:, 1] / drawn[:, 0], [tail, 1 - tail]).tolist()
    return Estimate(float(gains.sum() / gaps.sum()), low, high)


def verdicts(replies: Sequence[Marked], variant: str) -> list[bool]:
    """Of the rows that can be scored. Empty for a run without `--gap`."""
    return [
        bool(each.variants[variant].right) for each in replies if variant in each.variants and each.right is not None
    ]


def reverse_kl(heard: Logits, read: Logits) -> list[float]:
    """At each position of two [tokens, vocabulary] logits."""
    pairs = ((special.log_softmax(one), special.log_softmax(other)) for one, other in zip(heard, read, strict=False))
    return [float(np.exp(own) @ (own - taught)) for own, taught in pairs]


def by_position(replies: Sequence[Marked]) -> Iterator[tuple[str, float]]:
    """The mean divergence of token 1, of token 2, of tokens 3 to 4, of 5 to 8, and so on."""
    start = 0
    while found := [value for each in replies for value in each.divergence[start : 2 * start or 1]]:
        yield f"token {start + 1}" if start < 2 else f"tokens {start + 1} to {2 * start}", fmean(found)
        start = 2 * start or 1
