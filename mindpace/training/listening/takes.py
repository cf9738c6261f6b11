"""Sentences spoken by Piper, and remade at any pace and pitch. Speaking costs most, so a take serves many clips."""

from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np
import parselmouth
from parselmouth import praat

from mindpace.articulation import timing
from mindpace.articulation.phonemes import MARKS
from mindpace.audio import Samples
from mindpace.audio.formats import resample
from mindpace.audio.levels import voiced_span
from mindpace.core.clock import RATE
from mindpace.training.listening.tasks import texts
from mindpace.training.rows import Split
from mindpace.training.voice import teacher

PITCH_RANGE = (60, 450)  # Hz, in which Praat looks for the voice.
QUESTIONS, REMARKS = 5, 24  # How many different ones a voice says at each pace.
FORMANTS_FOLLOW = 0.2  # A higher voice tends to come from a shorter throat.


@dataclass(frozen=True)
class Manner:
    pace: float
    """Phonemes a second."""
    hertz: float
    """The median pitch."""
    formants: float
    liveliness: float


@dataclass(frozen=True)
class Take:
    text: str
    sound: parselmouth.Sound
    pitch: parselmouth.Pitch
    pace: float

    def remade(self, manner: Manner) -> Samples:
        """At unit power. Praat moves the voice's single periods, so pace, pitch and formants change apart."""
        hertz = praat.call(self.pitch, "Get quantile", 0, 0, 0.5, "Hertz")
        formants = manner.formants * (manner.hertz / hertz) ** FORMANTS_FOLLOW
        changes = (formants, manner.hertz, manner.liveliness, self.pace / manner.pace)
        audio = praat.call([self.sound, self.pitch], "Change gender", *changes).values[0]
        return np.asarray(audio / audio.std(), np.float32)


class Takes:
    def __init__(self, split: Split, seed: int) -> None:
        self._split = split
        self._seed = seed
        self._spoken = cache(_speak)

    def draw(self, voice: str, task: str | None, hurried: bool, random: Random) -> Take:
        """One of the task's questions, or a remark."""
        written = texts(task, self._split)
        Random(f"{self._seed} {voice} {task} {hurried}").shuffle(written)
        return self._spoken(voice, random.choice(written[: QUESTIONS if task else REMARKS]), hurried)


def _speak(voice: str, text: str, hurried: bool) -> Take:
    audio, phonemes, _ = teacher.teach(voice, text, pace=1.5 if hurried else 0.8)
    audio = resample(audio, timing.RATE, RATE)
    audio = audio[slice(*voiced_span(audio, RATE) or (None,))]
    sound = parselmouth.Sound(audio.astype(np.float64), RATE)
    sounds = sum(phoneme not in MARKS for phoneme in phonemes)
    return Take(text, sound, sound.to_pitch(None, *PITCH_RANGE), sounds / sound.duration)
