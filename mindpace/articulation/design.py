"""What a voice's checkpoint says about itself, beside its weights."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mindpace import checkpoints
from mindpace.errors import MindpaceError

KIND, VERSION = "voice", 1

PROSODY_KERNEL, PHONEME_KERNEL, FRAME_KERNEL = 7, 5, 3

NEUTRAL, SPACE = "ə", " "  # Every voice knows these two.
# English sounds, each with foreign ones that it can stand in for.
STAND_INS = {
    "k": "xχqc", "h": "çħɦʔ", "ɡ": "gɣɢɟ", "ɹ": "rʀʁɻɽ", "l": "ɫɬɭʎ", "n": "ɲɳɴ", "t": "ʈɾ", "d": "ɖ", "ʃ": "ʂɕ",
    "ʒ": "ʐʑ", "v": "βʋ", "f": "ɸ", "j": "ʲʝ", "u": "yʉɯʏ", "ɜ": "øœɵ", "ɪ": "ɨᵻ", "ɔ": "oɒ", "a": "æɑ", ",": ";:",
    ".": "!?",
}  # fmt: skip


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    prosody_width: int = Field(128, ge=8)
    prosody_blocks: int = Field(6, ge=1)
    phoneme_width: int = Field(192, ge=8)
    phoneme_blocks: int = Field(3, ge=1)
    frame_width: int = Field(384, ge=8)
    frame_blocks: int = Field(7, ge=1)

    @property
    def prosody_dilations(self) -> list[int]:
        return [2 ** (block % 3) for block in range(self.prosody_blocks)]

    @property
    def prosody_reach(self) -> int:
        """The phonemes on each side that shape a phoneme's prosody."""
        return sum(self.prosody_dilations) * (PROSODY_KERNEL // 2)

    @property
    def phoneme_reach(self) -> int:
        """The phonemes on each side that shape a phoneme's sound."""
        return self.phoneme_blocks * (PHONEME_KERNEL // 2)

    @property
    def frame_reach(self) -> int:
        """The earlier frames that shape a frame. No later one does."""
        return self.frame_blocks * (FRAME_KERNEL - 1)


class Design(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    shape: Shape
    symbols: str  # The phonemes that it has learnt. A phoneme's number is its place here plus one; 0 is padding.
    speakers: list[str] = Field(min_length=1)
    pitches: list[float]  # Each speaker's mean, as log2 of Hz.
    energies: list[float]  # Each speaker's median over phonemes, in dB.
    language: str
    codec: str
    latent_width: int
    spreads: tuple[float, float]  # The standard deviations of the latents' semantic and acoustic halves.

    @model_validator(mode="after")
    def _complete(self) -> "Design":
        if not len(self.speakers) == len(self.pitches) == len(self.energies):
            raise ValueError("each speaker needs a pitch and an energy")
        if not {NEUTRAL, SPACE} <= set(self.symbols):
            raise ValueError(f"the symbols must include {NEUTRAL!r} and a space")
        return self

    @classmethod
    def read(cls, folder: Path) -> "Design":
        try:
            return cls.model_validate(checkpoints.read_config(folder, KIND, VERSION))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "config"
            raise MindpaceError(f"{folder / checkpoints.DESCRIPTION} is damaged: {place}: {first['msg']}") from error

    def numbers(self, phonemes: Iterable[str]) -> NDArray[np.int64]:
        """One for each phoneme. An unknown sound becomes a near one or a neutral vowel, and an unknown mark a space."""
        known = self._numbers
        return np.array([known.get(each) or known[NEUTRAL if each.islower() else SPACE] for each in phonemes], np.int64)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        own = {symbol: number for number, symbol in enumerate(self.symbols, 1)}
        return {other: own[near] for near, others in STAND_INS.items() if near in own for other in others} | own
