"""Preference pairs whose truth is known by construction: speech, and the same speech with one flaw in its delivery."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from random import Random

import numpy as np
import parselmouth
from parselmouth import praat
from rich.console import Console
from rich.progress import track

from mindpace.articulation import timing
from mindpace.audio import Samples
from mindpace.audio.files import read_audio, write_audio
from mindpace.audio.folders import find_recordings
from mindpace.audio.formats import resample
from mindpace.core.clock import RATE, samples
from mindpace.training.listening.build import KNOWN_VOICES, TEST_VOICES
from mindpace.training.listening.takes import PITCH_RANGE
from mindpace.training.pace import mix
from mindpace.training.rewards.prosody import measure_prosody
from mindpace.training.rows import Row, Split, Turn, write_rows
from mindpace.training.voice import teacher

ROWS = "pairs.jsonl"
# Times the pitch's swing, or the length.
FLAWS = {"flat": (0.0, 0.4), "sing-song": (2.0, 2.8), "rushed": (0.45, 0.65), "dragged": (1.6, 2.2), "halting": (1, 1)}
HALTS, HALT_MS = (2, 4), (250, 700)

Speech = tuple[Split, str, Callable[[], Samples]]
"""A clip's split, its speaker, and how to get its sound."""


def build(folder: Path, sentences: int, recordings: Path | None, seed: int) -> None:
    """Test pairs have other voices and sentences, or are made from `recordings`. The rows are written last."""
    random = Random(seed)
    clips = [each for each in _spoken(sentences, random) if each[0] != "test" or not recordings]
    if recordings:
        clips += [("test", "", partial(read_audio, path, RATE)) for _, path, _ in find_recordings(recordings)]
    rows, flaws = [], cycle(FLAWS)
    for number, (split, speaker, sound) in enumerate(track(clips, "Making pairs", console=Console(stderr=True))):
        if measure_prosody(audio := sound()) is None:
            continue
        # The good one is remade too, or the traces of remaking would be the thing to learn.
        write_audio(good := folder / f"{number}.flac", _remade(audio, 1, random.uniform(0.92, 1.08)), RATE)
        # Pairs that share a clip are not independent, so a held-out clip has only one.
        for flaw in FLAWS if split == "train" else [next(flaws)]:
            write_audio(bad := folder / f"{number}-{flaw}.flac", flawed(audio, flaw, random), RATE)
            turns = (Turn(role="user", content="Say something."), Turn(role="assistant", audio=good.absolute()))
            rejected = Turn(role="assistant", audio=bad.absolute())
            rows.append(Row(task=flaw, split=split, speaker=speaker, messages=turns, rejected=rejected))
    write_rows(folder / ROWS, rows)


def _spoken(count: int, random: Random) -> Iterator[Speech]:
    texts = sorted({row.messages[-1].content for row in mix.written_dialogues(held_out=False)})
    random.shuffle(texts)
    splits: list[Split] = ["train", "train", "test", "validation", "train", "test", "train", "train"]
    for text, split in zip(texts[:count], cycle(splits), strict=False):
        voice = random.choice(TEST_VOICES if split == "test" else KNOWN_VOICES)
        yield split, voice, partial(_say, voice, text)


def _say(voice: str, text: str) -> Samples:
    return resample(teacher.teach(voice, text)[0], timing.RATE, RATE)


def flawed(audio: Samples, flaw: str, random: Random) -> Samples:
    factor = random.uniform(*FLAWS[flaw])
    audio = _remade(audio, factor, 1) if flaw in ("flat", "sing-song") else _remade(audio, 1, factor)
    if flaw != "halting":
        return audio
    cuts = sorted(round(len(audio) * random.uniform(0.15, 0.85)) for _ in range(random.randint(*HALTS)))
    return np.concatenate([np.pad(part, (0, samples(random.randint(*HALT_MS)))) for part in np.split(audio, cuts)])


def _remade(audio: Samples, swing: float, length: float) -> Samples:
    sound = parselmouth.Sound(audio.astype(np.float64), RATE)
    manipulation = praat.call(sound, "To Manipulation", 0.01, *PITCH_RANGE)
    pitch, pace = (praat.call(manipulation, f"Extract {name} tier") for name in ("pitch", "duration"))
    mean, (lowest, highest) = praat.call(pitch, "Get mean (points)", 0, 0), PITCH_RANGE
    if math.isfinite(mean):
        # In octaves and within bounds: Praat never returns from a pitch below zero.
        praat.call(pitch, "Formula", f"min(max({mean} * (self / {mean}) ^ {swing}, {lowest}), {highest})")
    praat.call(pace, "Add point", 0, length)
    praat.call([pitch, manipulation], "Replace pitch tier")
    praat.call([pace, manipulation], "Replace duration tier")
    remade = praat.call(manipulation, "Get resynthesis (overlap-add)").values[0]
    return np.asarray(0.9 * remade / np.abs(remade).max(), np.float32)
