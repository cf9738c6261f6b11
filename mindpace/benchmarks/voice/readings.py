"""A voice reads the sentences as it would in a call, and its readings are compared."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from mindpace.articulation.voice import Voice
from mindpace.audio import Samples
from mindpace.benchmarks.voice import judges
from mindpace.benchmarks.voice.comparisons import Comparison, Target, difference
from mindpace.core.clock import RATE
from mindpace.core.styles import NEUTRAL, Controls
from mindpace.measures import as_spoken, word_error
from mindpace.runtime.speaker import Speaker

PASSAGE = 5  # Sentences that are transcribed together.
GATE_WORD_ERROR, GATE_DNSMOS, CONTROL_WORD_ERROR = Target("<=", 2), Target(">=", -0.1), Target("<=", 3)
UP, DOWN = Target(">", 0), Target("<", 0)
# Each control, what it should move, and its settings with the way in which each should move that.
CONTROLS = {
    "pace": ("speech, s", judges.speech_seconds, {0.8: UP, 1.25: DOWN}),
    "pitch": ("median, st", judges.median_pitch, {-2.0: DOWN, 2.0: UP}),
    "liveliness": ("spread, st", judges.pitch_spread, {0.5: DOWN, 1.5: UP}),
}

Item = TypeVar("Item")


@dataclass(frozen=True)
class Passage:
    said: str
    heard: str


@dataclass(frozen=True)
class Reading:
    clips: list[Samples]
    passages: list[Passage]

    def first(self, passages: int) -> "Reading":
        return Reading(self.clips[: passages * PASSAGE], self.passages[:passages])


def written_sentences() -> list[str]:
    lines = resources.files(__package__).joinpath("sentences.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def read(
    name: str,
    voice: Voice,
    sentences: Sequence[str],
    transcribe: Callable[[Sequence[Samples]], str],
    controls: Controls = NEUTRAL,
    *,
    live: bool = True,
) -> Reading:
    """A `live` reading gets a word at a time, so that the short first phrases and their joins are judged too."""
    reading = Reading([], [])
    for start in with_progress(range(0, len(sentences), PASSAGE), name):
        passage = sentences[start : start + PASSAGE]
        clips = [_stream(voice, sentence, controls, live) for sentence in passage]
        reading.clips.extend(clips)
        reading.passages.append(Passage(" ".join(passage), transcribe(clips)))
    return reading


def gate(ours: Reading, teacher: Reading, rate: Callable[[Samples], float]) -> list[Comparison]:
    pairs = [(rate(a), rate(b)) for a, b in with_progress(list(zip(ours.clips, teacher.clips, strict=True)), "DNSMOS")]
    scores, baseline = zip(*pairs, strict=True)
    return [
        _word_error("Word error, %", ours, teacher, GATE_WORD_ERROR),
        difference("DNSMOS overall", scores, baseline, GATE_DNSMOS),
    ]


def controlled(neutral: Reading, read_with: Callable[[str, Controls], Reading]) -> Iterator[Comparison]:
    for control, (quantity, measure, settings) in CONTROLS.items():
        before = [measure(clip) for clip in neutral.clips]
        for setting, direction in settings.items():
            name = f"{control} {setting:g}"
            reading = read_with(name, Controls(**{control: setting}))
            yield difference(f"{name}: {quantity}", [measure(clip) for clip in reading.clips], before, direction)
            yield _word_error(f"{name}: errors, %", reading, neutral, CONTROL_WORD_ERROR)


def with_progress(items: Sequence[Item], name: str) -> Iterable[Item]:
    return track(items, name, console=Console(stderr=True))


def _stream(voice: Voice, sentence: str, controls: Controls, live: bool) -> Samples:
    pieces = Speaker(voice, RATE, controls=controls).read(re.findall(r"\s*\S+", sentence), live=live)
    return np.concatenate([spoken.audio for spoken in pieces], dtype=np.float32).clip(-1, 1)


def _word_error(figure: str, ours: Reading, baseline: Reading, target: Target) -> Comparison:
    """Pooled over all words. Passages are resampled whole, since the errors in one are not independent."""
    rates = [[100 * word_error([one.said], [one.heard]) for one in reading.passages] for reading in (ours, baseline)]
    words = [len(as_spoken(passage.said).split()) for passage in ours.passages]
    return difference(figure, rates[0], rates[1], target, weights=words)
