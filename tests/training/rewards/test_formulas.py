import math

import numpy as np
import pytest
import torch

from mindpace.errors import MindpaceError
from mindpace.training.rewards.acoustic import HumanReference, acoustic_score
from mindpace.training.rewards.bradley_terry import bradley_terry_loss, bradley_terry_reward
from mindpace.training.rewards.latency import smooth_latency_reward, stepped_latency_reward
from mindpace.training.rewards.prosody import Prosody
from mindpace.training.rewards.total import PRESETS, Weights, total_reward


def test_bradley_terry():
    assert bradley_terry_loss(torch.tensor([1.2]), torch.tensor([0.4])).item() == pytest.approx(0.3711, abs=1e-4)
    assert bradley_terry_loss(torch.tensor([-500.0, 500]), torch.tensor([500.0, -500])).item() == 500
    assert bradley_terry_reward(torch.tensor([0, math.log(3)])).tolist() == pytest.approx([0.5, 0.75])


def test_the_acoustic_score():
    prosody = Prosody(np.array([-0.1, 0.1]), np.array([0.4, 0.6]))
    assert acoustic_score(prosody, HumanReference(pitch=(-0.3, 0.3), energy=(0.5, 0.7))) == pytest.approx(-0.15)


@pytest.mark.parametrize(
    "seconds, reward", [(-1, 1), (0.499, 1), (0.5, 0.5), (0.92, 0.5), (1, 0), (math.inf, 0), (None, 0)]
)
def test_stepped_latency(seconds, reward):
    assert stepped_latency_reward(seconds) == reward


def test_smooth_latency():
    assert smooth_latency_reward(0.92) == pytest.approx(0.3985, abs=1e-4)
    assert smooth_latency_reward(0.46, alpha=2) == pytest.approx(0.3985, abs=1e-4)
    assert (smooth_latency_reward(-3), smooth_latency_reward(None)) == (1, 0)


def test_the_total():
    totals = [total_reward(name, 0.75, 0.8, stepped_latency_reward(0.92)) for name in PRESETS]
    assert totals == pytest.approx([0.725, 0.7425, 0.6325])
    assert total_reward("companion", -2, 7, 0) == pytest.approx(0.6)


def test_a_missing_part_leaves_the_total_out_unless_it_has_no_weight():
    assert total_reward("companion", 1, None, 1) is None
    assert total_reward(Weights(1, 0, 0.5), 1, None, 1) == 1.5


def test_mistakes_are_refused():
    with pytest.raises(MindpaceError, match="customer-service"):
        total_reward("friend", 1, 1, 1)
    for weights in [(0, 0, 0), (1, -1, 1), (1, math.nan, 1)]:
        with pytest.raises(MindpaceError, match="weights"):
            Weights(*weights)
    with pytest.raises(ValueError, match="not a number"):
        total_reward("companion", math.nan, 1, 1)
    with pytest.raises(ValueError, match="not a number"):
        stepped_latency_reward(math.nan)
