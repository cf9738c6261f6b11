"""A Piper voice as teacher: speech, with the place of every phoneme in it."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from mindpace.articulation.piper import HOP, Piper
from mindpace.articulation.timing import RATE
from mindpace.audio import Samples
from mindpace.audio.formats import resample

LANGUAGE = "en"  # espeak's voice, for every teacher.


def teach(
    name: str, text: str, pace: float = 1.0, shift: float = 0.0
) -> tuple[Samples, list[str], NDArray[np.float64]]:
    """The audio, its phonemes, and the sample at which each starts.

    For a `shift` of so many semitones up, the teacher speaks more slowly and is played faster.
    """
    piper = _piper(name)
    phonemes, _ = piper.phonemise(text.split())
    rate = round(piper.rate * 2 ** (shift / 12))
    frames, starts = piper.plan_phonemes(phonemes, pace * piper.rate / rate)
    return resample(piper.vocode(frames), rate, RATE), phonemes, np.array(starts[:-1]) * HOP * RATE / rate


@cache
def _piper(name: str) -> Piper:
    return Piper(1, name, steady=True)  # A regression can only average a teacher's noise away.
