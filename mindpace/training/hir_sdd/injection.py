"""Puts cues into a fake, so that what can be heard in it is known."""

import math
from collections.abc import Collection, Sequence
from random import Random

import numpy as np
import parselmouth
from parselmouth import praat

from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.formulation.ears import blocks
from mindpace.training.listening.takes import PITCH_RANGE, Manner, Take

FLAT, HASTE = "low_style_variation", "too_fast"
ODD_PAUSE, EVEN_PAUSES, REPEAT = WORD_CUES = "unnatural_pauses", "uniform_word_pauses", "repeated_words"

SPEED_UP, FLAT_SWING = 1.7, 0.05
ODD_SECONDS, EVEN_SECONDS = (0.6, 0.9), (0.15, 0.25)
SHORTEST_REPEATED, LONGEST_REPEATED = RATE // 6, RATE // 2
FADE = RATE // 200  # So that a cut makes no click, which would be a cue of its own.


def draw_cues(random: Random, *, has_words: bool) -> set[str]:
    """At least one. The cues between words would hide each other, so there is at most one of those."""
    while True:
        cues = {cue for cue in (FLAT, HASTE) if random.random() < 0.3}
        if has_words and random.random() < 0.65:
            cues.add(random.choice(WORD_CUES))
        if cues:
            return cues


def inject(
    audio: Samples, words: Sequence[int], cues: Collection[str], length: int, random: Random
) -> tuple[Samples, set[str]]:
    """The first `length` samples of the result, and those of the cues that they do hold."""
    held, speed = set(), 1.0
    if (remade := {FLAT, HASTE} & {*cues}) and (changed := _remade(audio, FLAT in cues, HASTE in cues)) is not None:
        held, speed, audio = remade, len(audio) / len(changed), changed
    starts = [start for word in words if RATE // 4 < (start := round(word / speed)) < len(audio) - FADE]
    pieces = np.split(audio, starts)
    heard = blocks(length, brief=True)[-1].end  # A cue must end before the ears stop.
    early = [at for at, start in enumerate(starts, 1) if start < heard - 1.2 * RATE]
    fit = [
        at for at in early if SHORTEST_REPEATED < len(pieces[at]) < min(LONGEST_REPEATED, (heard - starts[at - 1]) / 3)
    ]
    if EVEN_PAUSES in cues and len(starts) >= 3 and early:
        gap = _silence(EVEN_SECONDS, random)
        pieces = [part for piece in pieces for part in (_faded(piece), gap)]
        held.add(EVEN_PAUSES)
    elif ODD_PAUSE in cues and early:
        at = random.choice(early)
        before, after = (_faded(np.concatenate(part)) for part in (pieces[:at], pieces[at:]))
        pieces = [before, _silence(ODD_SECONDS, random), after]
        held.add(ODD_PAUSE)
    elif REPEAT in cues and fit:
        at = random.choice(fit)
        pieces[at : at + 1] = [_faded(pieces[at])] * 3
        held.add(REPEAT)
    return np.concatenate(pieces)[:length], held


def _remade(audio: Samples, flat: bool, hasty: bool) -> Samples | None:
    """None if it has no pitch to go by."""
    sound = parselmouth.Sound(audio.astype(np.float64), RATE)
    pitch = sound.to_pitch(None, *PITCH_RANGE)
    if math.isnan(hertz := praat.call(pitch, "Get quantile", 0, 0, 0.5, "Hertz")):
        return None
    manner = Manner(SPEED_UP if hasty else 1, hertz, formants=1, liveliness=FLAT_SWING if flat else 1)
    return np.asarray(Take("", sound, pitch, pace=1).remade(manner) * audio.std(), np.float32)


def _silence(seconds: tuple[float, float], random: Random) -> Samples:
    return np.zeros(round(random.uniform(*seconds) * RATE), np.float32)


def _faded(piece: Samples) -> Samples:
    steps = np.arange(len(piece), dtype=np.float32)
    return np.asarray(piece * np.minimum(np.minimum(steps, steps[::-1]) / FADE, 1), np.float32)
