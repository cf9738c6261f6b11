"""Rewards for the seconds from the caller's last word to the reply's first sound. None is a reply that has none."""

import math

STEPS = ((0.5, 1.0), (1.0, 0.5))  # Under so many seconds, this reward.


def stepped_latency_reward(seconds: float | None) -> float:
    """1 under half a second, 0.5 under a second, else 0."""
    return next((reward for limit, reward in STEPS if _wait(seconds) < limit), 0.0)


def smooth_latency_reward(seconds: float | None, alpha: float = 1.0) -> float:
    """exp(-alpha * seconds). Unlike the steps, it tells any two waits apart."""
    if not 0 < alpha < math.inf:
        raise ValueError(f"alpha must be a positive number, not {alpha}")
    return math.exp(-alpha * _wait(seconds))


def _wait(seconds: float | None) -> float:
    if seconds is None:
        return math.inf
    if math.isnan(seconds):
        raise ValueError("the latency is not a number")
    return max(seconds, 0)  # Talking over the caller earns nothing more.
