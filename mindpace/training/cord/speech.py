"""Speaks typed questions, so that each exists as words and as sound."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from rich.console import Console
from rich.progress import track

from mindpace import atomic
from mindpace.articulation import timing
from mindpace.audio.files import wav_bytes
from mindpace.audio.formats import resample
from mindpace.core.clock import RATE
from mindpace.core.speakable import speakable
from mindpace.errors import MindpaceError
from mindpace.training.evaluation.questions import asked
from mindpace.training.listening.build import KNOWN_VOICES, TEST_VOICES
from mindpace.training.rows import Row
from mindpace.training.voice import teacher

PACES, SHIFTS = (0.85, 1.2), (-3, 3)  # The second is in semitones.
MOST_WORDS = 60  # The ears hear 30 s.


def check(row: Row) -> None:
    question = (asked(row) or row.dialogue)[-1]
    if question.role != "user" or not (words := speakable(question.content).split()):
        raise MindpaceError("the row must end in a question whose words are given, even if it has audio")
    if any(turn.audio and not turn.content.strip() for turn in asked(row)):
        raise MindpaceError("a turn with audio needs its words as `content`, or there is no text to learn from")
    if not question.audio and len(words) > MOST_WORDS:
        raise MindpaceError(f"the question has {len(words)} spoken words, and at most {MOST_WORDS} can be heard")


def spoken(rows: Sequence[Row], folder: Path, takes: int, seed: int) -> Iterator[Row]:
    """Each row without its reply. One that has no recording comes `takes` times, in different voices."""
    random = Random(f"speech {seed}")
    for row in track(rows, "Speaking", console=Console(stderr=True)):
        *before, question = (*row.messages[: row.instructions is not None], *asked(row))
        bare = row.model_copy(update={"messages": (*before, question), "rejected": None})
        if question.audio:
            yield bare
            continue
        voices = TEST_VOICES if row.split == "test" else KNOWN_VOICES
        first = random.randrange(len(voices))
        for take in range(takes):
            voice = voices[(first + take) % len(voices)]
            file = _record(folder, voice, speakable(question.content), random.uniform(*PACES), random.uniform(*SHIFTS))
            messages = (*before, question.model_copy(update={"audio": file}))
            yield bare.model_copy(update={"id": row.id and f"{row.id}-{take}", "speaker": voice, "messages": messages})


def _record(folder: Path, voice: str, text: str, pace: float, shift: float) -> Path:
    """A stopped run's recordings are used again."""
    name = hashlib.sha256(repr((voice, text, pace, shift)).encode()).hexdigest()[:16]
    file = folder.absolute() / "clips" / f"{name}.wav"
    if not file.exists():
        audio, _, _ = teacher.teach(voice, text, pace, shift)
        atomic.write(file, wav_bytes(resample(audio, timing.RATE, RATE), RATE))
    return file
