"""Sounds whose prosody is known by construction."""

import numpy as np
import parselmouth
from parselmouth import praat

from mindpace.core.clock import RATE


def sung(octaves, hertz=160, seconds=1.5):
    """Syllables of a buzz whose pitch swings so far each way."""
    time = np.arange(round(seconds * RATE)) / RATE
    phase = 2 * np.pi * np.cumsum(hertz * 2 ** (octaves * np.sin(2 * np.pi * time / 0.75))) / RATE
    buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 16))
    return (0.2 * buzz * np.sin(4 * np.pi * time) ** 2).astype(np.float32)


def resynthesised(audio):
    """The speech through Praat's overlap-add twice: with its own pitch, and held at its median."""
    sound = parselmouth.Sound(audio.astype(np.float64), RATE)
    manipulation = praat.call(sound, "To Manipulation", 0.01, 60, 500)
    control = praat.call(manipulation, "Get resynthesis (overlap-add)")
    tier = praat.call(manipulation, "Extract pitch tier")
    points = praat.call(praat.call(praat.call(tier, "Down to TableOfReal", "Hertz"), "To Matrix"), "Transpose").values
    praat.call(tier, "Formula", str(np.median(points[1])))
    praat.call([tier, manipulation], "Replace pitch tier")
    flat = praat.call(manipulation, "Get resynthesis (overlap-add)")
    return control.values[0].astype(np.float32), flat.values[0].astype(np.float32)
