import math
from dataclasses import astuple

import numpy as np
import pytest

from mindpace.measures import Estimate, as_spoken, percentile, proportion, word_error


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Mr. Lee's 7 cats!", "mister lees seven cats"),
        ("It’s OK, café-goers", "it's okay cafe goers"),
        ("105 or 12,000", "a hundred and five or twelve thousand"),
        ("in 1984", "in nineteen eighty-four"),
        ("the 23rd", "the twenty third"),
        ("2.05%", "two point zero five percent"),
        ("$1 or $4.50", "one dollar or four dollars fifty"),
        ("7:05 a.m. to 9:00pm", "seven oh five AM to nine PM"),
        ("1,2,3", "one two three"),
        ("007", "zero zero seven"),
        ("9" * 400, "nine " * 400),
    ],
)
def test_spellings_of_one_utterance_agree(written, spoken):
    assert as_spoken(written) == as_spoken(spoken)


def test_word_error_is_pooled_over_words():
    assert word_error(["Go.", "one two three four", "not heard at all now"], ["no", "1 2 3 4", ""]) == 0.6
    assert word_error(["seven"], ["8"]) == 1


def test_percentile_takes_ranks():
    assert percentile(range(100, 0, -1), 50) == Estimate(50, 40, 61)
    assert percentile(range(1, 21), 95).value == 19
    assert percentile([3], 95) == Estimate(3, 3, 3)
    assert percentile([1, 2, math.inf], 50) == Estimate(2, 1, math.inf)


def test_percentile_interval_covers_the_truth():
    estimates = [percentile(sample, 50) for sample in np.random.default_rng(0).exponential(size=(400, 60))]
    assert 0.93 < np.mean([estimate.low <= math.log(2) <= estimate.high for estimate in estimates]) < 0.995


def test_proportion_has_wilsons_interval():
    assert astuple(proportion(0, 10)) == pytest.approx((0, 0, 0.2775), abs=1e-4)
    assert astuple(proportion(5, 10)) == pytest.approx((0.5, 0.2366, 0.7634), abs=1e-4)
