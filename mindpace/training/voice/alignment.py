"""Finds the phonemes in a recording, by warping a teacher's reading of the same words onto it.

It needs no training, so it works from the first recording on, and it places boundaries where the teacher does.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.spatial.distance import cdist
from transformers.audio_utils import mel_filter_bank

from mindpace.articulation.timing import RATE
from mindpace.audio import Samples
from mindpace.audio.levels import voiced_span

HOP, WINDOW = 240, 600
BANDS, COEFFICIENTS = 40, 13
RANGE_DB = 50  # Anything further below the loudest band counts as silence, however quiet the room.
LEAP = 3  # Frames of the reading that one frame of the recording may cover.
DETOUR = 0.05  # The cost of each frame by which a move leaves the diagonal.


def align(audio: Samples, reading: Samples, starts: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The places in `audio` of these places in `reading`; None if the two cannot be the same words."""
    span, read_span = voiced_span(audio, RATE), voiced_span(reading, RATE)
    if span is None or read_span is None:
        return None
    heard, read = _features(audio[slice(*span)]), _features(reading[slice(*read_span)])
    if not 1 / LEAP < len(read) / len(heard) < LEAP - 0.5:
        return None
    path = _cheapest_path(cdist(heard, read, "cosine"))
    # The small slope keeps the path rising, so that it can be read backwards.
    places = read_span[0] + HOP * path + np.linspace(0, 1, len(path))
    return np.interp(starts, places, span[0] + HOP * np.arange(len(path)))


def _features(audio: Samples) -> NDArray[np.float64]:
    """Cepstra and their slopes, standardised, which takes out most of the speaker and the microphone."""
    frames = sliding_window_view(np.pad(audio, WINDOW // 2), WINDOW)[::HOP] * np.hanning(WINDOW)
    power = np.square(np.abs(np.fft.rfft(frames))) @ mel_filter_bank(WINDOW // 2 + 1, BANDS, 60, 7600, RATE)
    cepstra = dct(np.log(power + power.max() * 10 ** (-RANGE_DB / 10)))[:, :COEFFICIENTS]
    features = np.hstack([cepstra, np.gradient(cepstra, axis=0)])
    return np.asarray((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9))


def _cheapest_path(costs: NDArray[np.float64]) -> NDArray[np.int64]:
    """A column for each row, from the first to the last, never going back."""
    rows, columns = costs.shape
    totals = np.where(np.arange(columns) == 0, 0, np.inf)
    moves = np.zeros((rows, columns), np.int8)
    detours = DETOUR * np.abs(np.arange(LEAP + 1) - 1)
    for row in range(1, rows):
        choices = sliding_window_view(np.pad(totals, (LEAP, 0), constant_values=np.inf), LEAP + 1)[:, ::-1] + detours
        moves[row] = choices.argmin(axis=1)
        totals = choices.min(axis=1) + costs[row]
    path = np.full(rows, columns - 1)
    for row in range(rows - 1, 0, -1):
        path[row - 1] = path[row] - moves[row, path[row]]
    return path
