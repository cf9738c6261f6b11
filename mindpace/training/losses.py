"""The objectives that several recipes share. Each takes log-probabilities, and none knows a model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def joint_sft_loss(audio: Tensor, text: Tensor) -> Tensor:
    """For the summed log-probabilities of replies to audio and to text. Each kind counts alike, however many it has."""
    return -torch.stack([kind.mean() for kind in (audio, text) if len(kind)]).sum()


def group_advantages(rewards: Sequence[float | None], *, standardise: bool = True) -> list[float]:
    """Each reward less its group's mean, over their standard deviation. A reply without one has no say, and gets 0."""
    known = np.array([reward for reward in rewards if reward is not None], np.float64)
    if len(set(known)) < 2:
        return [0.0] * len(rewards)
    scale = known.std() + 1e-8 if standardise else 1
    return [0.0 if reward is None else float((reward - known.mean()) / scale) for reward in rewards]


def clipped_policy_loss(new: Tensor, old: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's, as a mean over [tokens]. `old` is the policy that drew them."""
    ratio = (new - old).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages).mean()


def sampled_kl(new: Tensor, reference: Tensor) -> Tensor:
    """KL(policy || reference), estimated from the [tokens] that the policy drew. It is never negative."""
    return ((reference - new).exp() - (reference - new) - 1).mean()


def dpo_loss(won: Tensor, lost: Tensor, won_before: Tensor, lost_before: Tensor, beta: float) -> Tensor:
    """[pairs], for the summed log-probabilities of each winner and loser, now and under the reference."""
    return -torch.nn.functional.logsigmoid(beta * ((won - won_before) - (lost - lost_before)))
