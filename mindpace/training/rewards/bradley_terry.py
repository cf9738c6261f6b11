"""The loss and the scale for a reward model that learns from preference pairs."""

from torch import Tensor
from torch.nn import functional


def bradley_terry_loss(winners: Tensor, losers: Tensor) -> Tensor:
    """The mean of -log sigmoid(winner - loser), for the model's scores of [pairs] replies."""
    return -functional.logsigmoid(winners - losers).mean()


def bradley_terry_reward(scores: Tensor) -> Tensor:
    """The model's scores as 0..1: the chance of being preferred to a reply that scores 0."""
    return scores.sigmoid()
