"""Attention for training on a CPU, where the fused kernel's backward pass is slow and copies of the keys cost most."""

from torch import Tensor, nn
from transformers import AttentionInterface

GROUPED = "mindpace_grouped"


def grouped(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float, **_: object
) -> tuple[Tensor, None]:
    """The heads that share a key are stacked as its rows. `mask` is added, and is [batch, 1, tokens, slots]."""
    batch, heads, tokens, width = query.shape
    scores = (query * scaling).reshape(batch, key.shape[1], -1, width) @ key.mT
    weights = (scores.view(batch, key.shape[1], -1, tokens, key.shape[2]) + mask[:, :, None]).softmax(-1).flatten(2, 3)
    return (weights @ value).view(batch, heads, tokens, -1).transpose(1, 2), None


AttentionInterface.register(GROUPED, grouped)
