"""Perturbs clips in ways that their traces must mention, so that the reasoning has to rest on the sound."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.files import read_audio, write_audio
from mindpace.core.clock import RATE
from mindpace.runtime.examination import levelled
from mindpace.training.hir_sdd.samples import Sample
from mindpace.training.hir_sdd.traces import CHANGES

DECIBELS_OVER_NOISE, MASK_SECONDS, GAIN_DECIBELS = (10, 30), (0.2, 1.0), 6


def perturbed(audio: Samples, change: str, random: Random) -> Samples:
    if change == "noise":
        noise = np.random.default_rng(random.getrandbits(32)).standard_normal(len(audio), np.float32)
        return audio + noise * np.float32(audio.std() * 10 ** (-random.uniform(*DECIBELS_OVER_NOISE) / 20))
    audio, middle = audio.copy(), int(random.uniform(0.35, 0.65) * len(audio))
    if change == "gap":
        reach = min(int(random.uniform(*MASK_SECONDS) * RATE / 2), len(audio) // 4)
        audio[middle - reach : middle + reach] = 0
    else:  # From the middle on, since a gain of the whole clip is levelled away.
        audio[middle:] *= 10 ** (random.choice((-1, 1)) * GAIN_DECIBELS / 20)
    return audio


def grounded(samples: Sequence[Sample], folder: Path, share: float, seed: int) -> list[Sample]:
    """Perturbed copies of that share of them. What befalls a clip follows from the seed and its place in the list."""
    copies = []
    for number, sample in enumerate(samples):
        random = Random(f"{seed} grounding {number}")
        if random.random() < share:
            copy = replace(sample, audio=folder / f"{number:06}.wav", change=random.choice(list(CHANGES)))
            write_audio(copy.audio, levelled(perturbed(read_audio(sample.audio, RATE), copy.change, random)), RATE)
            copies.append(copy)
    return copies
