"""Builds pairs from real speech: a stretch of a recording, and a fake of the same words in the same conditions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, zip_longest
from pathlib import Path
from random import Random

import numpy as np
from pydantic import Field
from rich.console import Console
from rich.progress import track

from mindpace.audio import Samples
from mindpace.audio.files import read_audio, write_audio
from mindpace.audio.folders import find_recordings
from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.runtime.examination import levelled, prepared
from mindpace.runtime.recording import trimmed
from mindpace.training.hir_sdd import injection, matching, traces
from mindpace.training.hir_sdd.corpora import speaker_of
from mindpace.training.hir_sdd.generators import Fake, Generator, Generators, Original
from mindpace.training.hir_sdd.samples import Sample, dealt
from mindpace.training.listening.tasks import texts
from mindpace.training.settings import Section

SHORTEST, LONGEST = 3 * RATE // 2, 30 * RATE  # Of a recording that is used.
CLEAN_LINES = 0.25  # The share of pairs that get no hiss, as the files that users check may have none.
STAND_INS = ("ljspeech", "john")


class PairSettings(Section):
    count: int = Field(ge=2, le=100_000)
    recordings: int = Field(100, ge=2)
    """The most that are used. Each is spoken by every generator, which takes most of the time."""
    generators: tuple[Generator, ...] = Field(("piper", "espeak", "codec", "rvq"), min_length=1)
    plain: float = Field(0.3, ge=0, le=1)
    """The share of the fakes that get no cue."""


@dataclass(frozen=True)
class _Counterpart:
    fake: Fake
    room: matching.Spectrum
    """What it lacks of the real one's."""


def read_originals(data: Path, most: int) -> list[Original]:
    """From each folder that has transcripts. The speakers take turns, so that few recordings still cover them all."""
    by_speaker: dict[str, list[tuple[Path, str]]] = {}
    folders = {file.parent for file in data.rglob("*") if file.name.lower() in ("metadata.jsonl", "metadata.csv")}
    for folder in sorted(folders):
        for _, file, text in find_recordings(folder):
            if text and any(map(str.isalpha, text)):
                by_speaker.setdefault(speaker_of(file), []).append((file, text))
    originals = []
    for file, text in filter(None, (each for turn in zip_longest(*by_speaker.values()) for each in turn)):
        if SHORTEST <= len(audio := trimmed(read_audio(file, RATE))) <= LONGEST:
            originals.append(Original(levelled(audio), text, speaker_of(file), fold=0))
        if len(originals) == most:
            break
    if not originals:
        raise MindpaceError(
            f"{data} holds no ASVspoof protocol, no real and fake folders, and no recordings of 1.5 to 30 s "
            "with transcripts in a metadata.jsonl or metadata.csv"
        )
    return originals


def stand_ins(generators: Generators) -> list[Original]:
    """Piper in the place of people. It proves that the recipe runs, and nothing more."""
    lines = sorted(texts(None, "train"), key=len, reverse=True)
    spoken = (
        (name, line, generators.speak(f"piper:{name}", line)) for name, line in zip(STAND_INS, lines, strict=False)
    )
    return [Original(levelled(said.audio), line, name, fold=0) for name, line, said in spoken]


def build(
    folder: Path,
    originals: Sequence[Original],
    generators: Generators,
    settings: PairSettings,
    *,
    seconds: float,
    folds: int,
    seed: int,
) -> list[Sample]:
    """Each speaker gets as many pairs, and the generators take turns."""
    recordings = Counter(original.speaker for original in originals)
    if len(recordings) < folds:
        raise MindpaceError(f"{folds} folds need as many speakers, and the files' names show {len(recordings)}")
    blanks = [Sample(folder, False, each.speaker, str(number)) for number, each in enumerate(originals)]
    listed = list(zip(originals, dealt(blanks, folds, seed), strict=True))
    samples, numbers = [], count()
    for original, blank in track(listed, "Making fakes", console=Console(stderr=True)):
        counterpart = cache(partial(_counterpart, generators, replace(original, fold=blank.fold)))
        for _ in range(max(1, round(settings.count / len(recordings) / recordings[original.speaker]))):
            number = next(numbers)
            generator, random = settings.generators[number % len(settings.generators)], Random(f"{seed} {number}")
            made, plain = counterpart(generator), random.random() < settings.plain
            real, fake, cues = _pair(original.audio, made, plain, seconds, random)
            labelled = _labelled(blank, folder, number, generator, made.fake.same_speaker, cues)
            for sample, audio in zip(labelled, (real, fake), strict=True):
                write_audio(sample.audio, audio, RATE)
                samples.append(sample)
    return samples


def _counterpart(generators: Generators, original: Original, generator: Generator) -> _Counterpart:
    fake = generators.make(generator, original)
    audio = matching.like(fake.audio, original.audio)
    return _Counterpart(replace(fake, audio=audio), np.maximum(matching.room(original.audio) - matching.room(audio), 0))


def _pair(
    real: Samples, made: _Counterpart, plain: bool, seconds: float, random: Random
) -> tuple[Samples, Samples, set[str]]:
    """Both are cut from the same share of the way through, to the same length."""
    fake = made.fake
    cues = set() if plain else injection.draw_cues(random, has_words=bool(fake.words))
    if len(fake.audio) < SHORTEST * injection.SPEED_UP:
        cues.discard(injection.HASTE)
    speed, place = injection.SPEED_UP if injection.HASTE in cues else 1, random.random()
    length = int(
        min(random.uniform(max(SHORTEST / RATE, seconds / 2), seconds) * RATE, len(real), len(fake.audio) / speed)
    )
    needed = int(length * speed)
    start = int(place * (len(fake.audio) - needed))
    words = [word - start for word in fake.words]
    said, cues = injection.inject(fake.audio[start : start + needed], words, cues, length, random)
    clips = real[int(place * (len(real) - length)) :][:length], matching.with_noise(said, made.room, random)
    line, clean = random.getrandbits(32), random.random() < CLEAN_LINES
    first, second = (prepared(clip if clean else matching.through_line(clip, line), seconds) for clip in clips)
    return first, second, cues


def _labelled(
    blank: Sample, folder: Path, number: int, generator: str, same_speaker: bool, cues: set[str]
) -> Iterator[Sample]:
    """Where nothing was injected, only the voice itself can be named."""
    yield replace(blank, audio=folder / "real" / f"{number:05}.wav", traces=(traces.described(False),))
    yield replace(
        blank,
        audio=folder / "fake" / generator / f"{number:05}.wav",
        fake=True,
        generator=generator,
        traces=(traces.described(True, cues or {"atypical_timbre"}),),
        same_speaker=same_speaker,
        plain=not cues,
    )
