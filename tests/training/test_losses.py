import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mindpace.training.losses import clipped_policy_loss, group_advantages, joint_sft_loss, sampled_kl


def test_audio_and_text_count_alike():
    audio, text = torch.tensor([-2.0, -4]), torch.tensor([-1.0, -2, -3])
    assert joint_sft_loss(audio, text) == 5
    assert joint_sft_loss(audio[:0], text) == 2


def test_the_clipped_objective():
    new = torch.tensor([1.5, 0.5, 1.1]).log().requires_grad_()
    loss = clipped_policy_loss(new, torch.zeros(3), torch.tensor([1.0, -1, 2]), clip=0.2)
    assert loss.item() + 0.05 * 0.1 == pytest.approx(-0.8617, abs=1e-4)
    loss.backward()
    assert new.grad.tolist() == pytest.approx([0, 0, -2.2 / 3])


def test_the_kl_estimate_has_the_right_mean():
    policy, reference = torch.tensor([0.5, 0.5]).log(), torch.tensor([0.9, 0.1]).log()
    assert sampled_kl(policy, reference).item() == pytest.approx(0.5108, abs=1e-4)
    assert sampled_kl(policy, policy) == 0


def test_advantages():
    expected = [0.9884, 0.9163, -0.7403, -1.3645, 1.0364, -0.8363]
    assert group_advantages([0.98, 0.95, 0.26, 0, 1, 0.22]) == pytest.approx(expected, abs=1e-4)
    assert group_advantages([1, 0, 0, 0], standardise=False) == [0.75, -0.25, -0.25, -0.25]
    assert group_advantages([0.1] * 3) == group_advantages([None, 0.3, None]) == [0, 0, 0]


@given(st.lists(st.none() | st.floats(0, 1), min_size=1, max_size=12))
def test_a_reply_without_a_reward_changes_nothing_for_the_others(rewards):
    known = iter(group_advantages([reward for reward in rewards if reward is not None]))
    assert group_advantages(rewards) == [0 if reward is None else next(known) for reward in rewards]
