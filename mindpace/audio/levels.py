"""Finds where sound starts and ends. Levels are in decibels below full scale."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mindpace.audio import Samples

AUDIBLE_DB = -45.0
AUDIBLE_SECONDS = 0.004

FRAME_SECONDS = 0.01
SUSTAINED_FRAMES = 3  # Anything shorter is a click.
CLOSURE_FRAMES = 12  # The longest hush inside a word, as before the "t" of "eight".
RUMBLE_HZ = 250
DIGITAL_SILENCE_DB = -90.0
FAINTEST_SPEECH_DB = -60.0
LOUDEST_ROOM_DB = -35.0
ABOVE_NOISE_DB = 10.0


def first_audible(samples: Samples, rate: int) -> int | None:
    """The first sample of the first few milliseconds that a listener would hear, if there are any."""
    width = min(round(AUDIBLE_SECONDS * rate), len(samples))
    if width == 0:
        return None
    threshold = 10 ** (AUDIBLE_DB / 10)
    power = np.square(samples, dtype=np.float64)
    loud = np.flatnonzero(sliding_window_view(power, width).mean(axis=1) > threshold)
    return int(loud[0] + np.argmax(power[loud[0] :] > threshold)) if len(loud) else None


def voiced_span(samples: Samples, rate: int) -> tuple[int, int] | None:
    """The clip's speech as `samples[start:end]`, to the nearest 10 ms; None for silence or steady room noise.

    Speech is what comes near the clip's loudest level, with the softer sounds attached to it. A breath or a click
    that stands apart is left out.
    """
    width = round(FRAME_SECONDS * rate)
    count = len(samples) // width
    if count < SUSTAINED_FRAMES:
        return None
    levels = levels_above_rumble(samples[: count * width].reshape(count, width), rate)
    sustained = sliding_window_view(levels, SUSTAINED_FRAMES).min(axis=1)
    speech = sustained.max()
    if speech < FAINTEST_SPEECH_DB:
        return None
    above_noise = np.percentile(levels[levels > DIGITAL_SILENCE_DB], 10) + ABOVE_NOISE_DB
    if speech < min(above_noise, LOUDEST_ROOM_DB):
        return None

    # The upper limits serve tightly trimmed clips, whose quietest frames are speech and not noise.
    clear = np.flatnonzero(sustained >= np.clip(above_noise, speech - 25, speech - 10))
    soft = np.flatnonzero(levels >= np.clip(above_noise, speech - 35, speech - 10))
    stretches = np.split(soft, np.flatnonzero(np.diff(soft) > CLOSURE_FRAMES) + 1)
    spoken = [stretch for stretch in stretches if stretch[-1] >= clear[0] and stretch[0] <= clear[-1]]
    return int(spoken[0][0]) * width, int(spoken[-1][-1] + 1) * width


def levels_above_rumble(frames: Samples, rate: int) -> NDArray[np.float64]:
    """Each frame's level without its lowest frequencies, where traffic and a handled microphone outweigh speech."""
    width = frames.shape[1]
    window = np.hanning(width)
    spectrum = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window)
    kept = spectrum[:, np.fft.rfftfreq(width, 1 / rate) > RUMBLE_HZ]
    power = 2 * np.square(np.abs(kept)).sum(axis=1) / (width * np.square(window).sum())
    return np.asarray(10 * np.log10(power + 1e-12))
