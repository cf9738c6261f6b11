"""The voice's clock: Mimi's frames, and the finer marks inside them at which the network is told what to say."""

import numpy as np
from numpy.typing import NDArray

from mindpace.audio import Samples

RATE = 24_000
FRAME = 1920  # samples
STEPS = 4  # In a frame. Each is told its phoneme.
POINTS = 32  # In a frame. Each is told the pitch and its phase.
STEP, POINT = FRAME // STEPS, FRAME // POINTS


def place_steps(durations: Samples, start: float, frames: int) -> tuple[NDArray[np.int64], Samples]:
    """Each step's phoneme [frames, STEPS], and the samples gone and left of it [frames, STEPS, 2].

    The first frame begins `start` samples after the first phoneme does.
    """
    ends = np.cumsum(durations, dtype=np.float64)
    middles = start + (np.arange(frames * STEPS).reshape(frames, STEPS) + 0.5) * STEP
    owners = np.minimum(np.searchsorted(ends, middles), len(ends) - 1)
    left = np.maximum(ends[owners] - middles, 0)
    return owners, np.stack([durations[owners] - left, left], axis=-1).astype(np.float32)
