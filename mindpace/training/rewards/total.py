"""The weighted sum of a reply's content, prosody and latency rewards."""

import math
from dataclasses import astuple, dataclass

from mindpace.errors import MindpaceError


@dataclass(frozen=True)
class Weights:
    content: float
    prosody: float
    latency: float

    def __post_init__(self) -> None:
        if not all(0 <= weight < math.inf for weight in astuple(self)) or not any(astuple(self)):
            raise MindpaceError(f"reward weights must be 0 or more, and not all 0: {astuple(self)}")


PRESETS = {
    "customer-service": Weights(0.6, 0.25, 0.15),
    "companion": Weights(0.25, 0.6, 0.15),
    "live-translation": Weights(0.35, 0.15, 0.5),
}


def preset(name: str) -> Weights:
    if name not in PRESETS:
        raise MindpaceError(f"there is no reward preset {name!r}; use {', '.join(PRESETS)}")
    return PRESETS[name]


def total_reward(
    weights: Weights | str, content: float | None, prosody: float | None, latency: float | None
) -> float | None:
    """`weights` may name a preset. Each part is clipped to 0..1.

    None if a part that has weight is None: a sum of the other parts could not be compared with whole ones.
    """
    weights = preset(weights) if isinstance(weights, str) else weights
    total = 0.0
    for weight, part in zip(astuple(weights), (content, prosody, latency), strict=True):
        if weight:
            if part is None:
                return None
            total += weight * clipped(part)
    return total


def clipped(value: float) -> float:
    """To 0..1. NaN is a fault in whatever computed it, and must not become a reward."""
    if math.isnan(value):
        raise ValueError("a reward is not a number")
    return min(max(float(value), 0.0), 1.0)
