"""Follows a voice's fundamental: its frequency, and its phase."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from swift_f0 import SwiftF0

from mindpace.audio import Samples
from mindpace.audio.formats import resample

STEP_SECONDS = 0.016
LOWEST_HZ, HIGHEST_HZ = 55.0, 550.0
HUM_DB = 28  # A tone this far below the clip's loudest moment is a hum, not the voice.
RATE = 8000  # For the phase: enough for any fundamental, and quicker than the full band.
PHASE_SECONDS = 0.03  # The shortest window that tells a deep voice's fundamental from its second harmonic.


def track_pitch(samples: Samples, rate: int) -> NDArray[np.float64]:
    """The fundamental in Hz, every `STEP_SECONDS` from the first sample on; NaN where the sound is unvoiced."""
    if not len(samples):
        return np.zeros(0)
    found = _tracker().detect(samples, rate, fmin=LOWEST_HZ, fmax=HIGHEST_HZ)
    voiced = (found.confidence >= 0.5) & (found.loudness_db > found.loudness_db.max() - HUM_DB)
    return np.where(voiced, found.pitch_hz, np.nan).astype(np.float64)


def track_phase(samples: Samples, rate: int, hertz: NDArray[np.float64], times: NDArray[np.float64]) -> Samples:
    """The phase in radians, at these times, of the partial that lies near `hertz` at each of them."""
    low = resample(samples, rate, RATE)
    clock = np.arange(len(low)) / RATE
    carrier = np.exp(2j * np.pi * np.cumsum(np.interp(clock, times, hertz)) / RATE)
    partial = carrier * np.convolve(low / carrier, np.hanning(round(PHASE_SECONDS * RATE) + 1), "same")
    return np.asarray(np.angle(partial.take(np.rint(times * RATE).astype(int), mode="clip")), np.float32)


@cache
def _tracker() -> SwiftF0:
    return SwiftF0(threads=1, spin=False)
