"""Measures how a recording is spoken: its pitch and its energy over time."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mindpace.audio import Samples
from mindpace.audio.levels import voiced_span
from mindpace.audio.pitch import STEP_SECONDS, track_pitch
from mindpace.core.clock import FRAME, RATE
from mindpace.runtime.vad import Detector, Silero

STEP = round(STEP_SECONDS * RATE)
PEAK, MARGIN = 0.5, 2048
SURELY_SPEECH, SURE_WINDOWS = 0.75, 3  # The start of a knock passes for speech for up to two windows.
FEWEST_VOICED = 3  # Steps: the vowel of a quick "six".
HUSH = 0.03  # Of the peak's energy.


@dataclass(frozen=True, eq=False)
class Prosody:
    """From the first sound of speech to the last, in steps of 16 ms. A voice's height and gain do not show in it."""

    pitch: NDArray[np.float64]
    """Of the voiced steps, in octaves about their median."""
    energy: NDArray[np.float64]
    """Each step's RMS over the loudest one's."""

    @property
    def seconds(self) -> float:
        return len(self.energy) * STEP_SECONDS

    @property
    def semitones(self) -> float:
        """The pitch's standard deviation."""
        return 12 * float(self.pitch.std())

    @property
    def longest_pause(self) -> float:
        return max((len(list(run)) for hush, run in groupby(self.energy < HUSH) if hush), default=0) * STEP_SECONDS


def measure_prosody(audio: Samples) -> Prosody | None:
    """None if there is no voice in it: silence, noise, no samples, or samples that are not numbers."""
    span = voiced_span(audio, RATE) if np.isfinite(audio).all() else None
    if span is None or span[1] - span[0] < 2 * STEP:
        return None
    speech = audio[slice(*span)]
    # Both models miss much of a faint clip, and the edges of a short one.
    clip = np.pad(speech * (PEAK / np.abs(speech).max()), MARGIN)
    if not _has_voice(clip):
        return None
    hertz = track_pitch(clip, RATE)
    octaves = np.log2(hertz[np.isfinite(hertz)])
    if len(octaves) < FEWEST_VOICED:
        return None
    energy = sliding_window_view(speech, 2 * STEP)[::STEP].std(axis=1, dtype=np.float64)
    return Prosody(octaves - np.median(octaves), energy / energy.max())


def _has_voice(clip: Samples) -> bool:
    """A pitch is not enough: a hum or a slammed door has one too."""
    windows = sliding_window_view(clip, 2 * FRAME)[:: 2 * FRAME]
    sure = accumulate(probability >= SURELY_SPEECH for probability in map(_detector().begin(), windows))
    return any(count >= SURE_WINDOWS for count in sure)


@cache
def _detector() -> Detector:
    return Silero()
