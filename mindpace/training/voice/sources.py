"""Where examples come from: a line for a teacher to say, or a recording with its transcript."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mindpace.articulation.timing import RATE
from mindpace.audio import Samples
from mindpace.audio.files import read_audio
from mindpace.audio.formats import resample
from mindpace.errors import MindpaceError
from mindpace.training.voice.alignment import align
from mindpace.training.voice.examples import Example, analyse
from mindpace.training.voice.teacher import teach

# The controls can only act if pitch and pace vary apart from text and speaker.
SHIFTED, PACED = 0.3, 0.35  # The shares of lessons that vary in each.
SEMITONES = 3.0
PACES = (0.8, 1.35)
LONGEST_SECONDS = 30


@dataclass(frozen=True)
class Lesson:
    speaker: str
    text: str
    pace: float = 1.0
    shift: float = 0.0

    def example(self, encode: Callable[[Samples], Samples]) -> Example | None:
        return analyse(*teach(self.speaker, self.text, self.pace, self.shift), encode, (self.pace, self.shift))


@dataclass(frozen=True)
class Recording:
    speaker: str
    text: str
    path: Path
    stamp: tuple[int, int]  # The file's size and time, so that a changed file is not taken from the cache.
    guide: str  # The teacher against whose reading it is aligned.
    shift: float = 0.0

    def example(self, encode: Callable[[Samples], Samples]) -> Example | None:
        audio = read_audio(self.path, RATE)
        if len(audio) > LONGEST_SECONDS * RATE:
            raise MindpaceError(f"{self.path} is longer than {LONGEST_SECONDS} s: cut it into sentences")
        reading, phonemes, read_starts = teach(self.guide, self.text)
        starts = align(audio, reading, read_starts) if phonemes else None
        if starts is None:
            raise MindpaceError(f"{self.path} does not fit its transcript: one is silent, or far longer than the other")
        pace = 2 ** (self.shift / 12)  # Played faster, it is higher too.
        return analyse(resample(audio, round(RATE * pace), RATE), phonemes, starts / pace, encode, (pace, self.shift))


Source = Lesson | Recording


def lessons(lines: Iterable[str], teachers: Sequence[str], seed: int) -> list[Source]:
    chance = random.Random(seed)
    planned: list[Source] = []
    for line in lines:
        (speaker,) = chance.choices(teachers)
        pace = round(chance.uniform(*PACES), 2) if chance.random() < PACED else 1.0
        shift = round(chance.uniform(-SEMITONES, SEMITONES), 2) if chance.random() < SHIFTED else 0.0
        planned.append(Lesson(speaker, line, pace, shift))
    return planned


def recordings(transcripts: dict[Path, str], speaker: str, guide: str, copies: int, seed: int) -> list[Source]:
    """Each recording as it is, and in so many copies at other pitches."""
    chance = random.Random(seed)
    return [
        Recording(speaker, text, path, (path.stat().st_size, path.stat().st_mtime_ns), guide, shift)
        for path, text in transcripts.items()
        for shift in [0.0, *(round(chance.uniform(-SEMITONES, SEMITONES), 2) for _ in range(copies))]
    ]
