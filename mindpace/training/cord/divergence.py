"""The divergence between a model's predictions from sound and from text, and how its tokens are weighted."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

CHUNK = 32  # Positions whose logits exist at one time.

Head = Callable[[Tensor], Tensor]
"""From the last layer's states to logits."""


def divergences(head: Head, student: Tensor, teacher: Tensor, *, reverse: bool = True) -> Tensor:
    """[tokens], for both models' [tokens, width] states: KL(student || teacher), or if not `reverse`, the other way."""

    def chunk(student: Tensor, teacher: Tensor) -> Tensor:
        own, taught = (head(states).float().log_softmax(-1) for states in (student, teacher))
        first, second = (own, taught) if reverse else (taught, own)
        return (first.exp() * (first - second)).sum(-1)

    return _in_chunks(chunk, student, teacher.detach())


def log_probs(head: Head, states: Tensor, tokens: list[int]) -> Tensor:
    """[tokens]: of each one, after its state."""

    def chunk(states: Tensor, tokens: Tensor) -> Tensor:
        return head(states).float().log_softmax(-1).gather(-1, tokens[:, None])[:, 0]

    return _in_chunks(chunk, states, torch.tensor(tokens, dtype=torch.long, device=states.device))


def token_weights(divergence: Tensor, top_k: int, alpha: float, beta: float) -> Tensor:
    """The `top_k` largest count `alpha` times, the earliest among equals. The first counts `beta` times the last."""
    weights = torch.linspace(beta, 1, len(divergence), device=divergence.device)
    weights[divergence.detach().argsort(descending=True, stable=True)[:top_k]] *= alpha
    return weights


def _in_chunks(chunk: Callable[[Tensor, Tensor], Tensor], *rows: Tensor) -> Tensor:
    """The backward pass makes each chunk's logits again, so none are kept."""
    parts = zip(*(torch.split(each, CHUNK) for each in rows), strict=True)
    return torch.cat([checkpoint(chunk, *part, use_reentrant=False) for part in parts])
