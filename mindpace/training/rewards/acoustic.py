"""A prosody reward that needs no labels: how far pitch and energy are spread from a person's."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from scipy.stats import wasserstein_distance

from mindpace.audio import Samples
from mindpace.audio.files import read_audio
from mindpace.audio.folders import find_recordings
from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from mindpace.training.rewards.prosody import Prosody, measure_prosody
from mindpace.training.rewards.stored import Stored

SHIPPED = Path(__file__).with_name("ljspeech.json")
QUANTILES = 100
PITCH_WEIGHT, ENERGY_WEIGHT, MONOTONY_WEIGHT = 0.5, 0.3, 0.2
LIVELY_OCTAVES = 0.2  # A pitch whose standard deviation is less pays for the difference.


class HumanReference(Stored):
    """Evenly spaced quantiles of `Prosody`'s two series."""

    credit: str = ""
    pitch: tuple[Annotated[float, Field(ge=-4, le=4)], ...] = Field(min_length=1)
    energy: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(min_length=1)

    @classmethod
    def pooled(cls, clips: Sequence[Prosody], credit: str = "") -> Self:
        shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
        pitch = np.quantile(np.concatenate([clip.pitch for clip in clips]), shares)
        energy = np.quantile(np.concatenate([clip.energy for clip in clips]), shares)
        return cls(credit=credit, pitch=pitch.round(4).tolist(), energy=energy.round(4).tolist())

    @classmethod
    def from_recordings(cls, folder: Path | str, credit: str = "") -> Self:
        clips = []
        for _, path, _ in find_recordings(Path(folder)):
            if (prosody := measure_prosody(read_audio(path, RATE))) is None:
                raise MindpaceError(f"{path} holds no speech, so it cannot be part of a human reference")
            clips.append(prosody)
        return cls.pooled(clips, credit)


def acoustic_reward(audio: Samples, human: HumanReference | None = None) -> float:
    """exp(`acoustic_score`), and 0 for audio without a voice."""
    return prosody_reward(measure_prosody(audio), human)


def prosody_reward(prosody: Prosody | None, human: HumanReference | None = None) -> float:
    """The same, for audio that has been measured."""
    return math.exp(acoustic_score(prosody, human)) if prosody else 0.0


def acoustic_score(prosody: Prosody, human: HumanReference | None = None) -> float:
    """0 at best: minus the Wasserstein distances of pitch and of energy, and a penalty for monotony.

    The default reference is a reader of LJ Speech.
    """
    human = human or _shipped()
    return -float(
        PITCH_WEIGHT * wasserstein_distance(prosody.pitch, human.pitch)
        + ENERGY_WEIGHT * wasserstein_distance(prosody.energy, human.energy)
        + MONOTONY_WEIGHT * max(0, LIVELY_OCTAVES - prosody.pitch.std())
    )


@cache
def _shipped() -> HumanReference:
    return HumanReference.read(SHIPPED)
