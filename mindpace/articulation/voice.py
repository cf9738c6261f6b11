"""The seam for voices."""

from collections.abc import Sequence
from typing import Protocol

from mindpace.audio import Samples
from mindpace.core.styles import Controls


class Speech(Protocol):
    """One reply being spoken. Phrases go in as they are written, and sound comes out in short pieces."""

    def add(self, words: Sequence[str], following: str | None, controls: Controls) -> list[int]:
        """Plan a phrase. Returns the sample at which each word starts, and the one at which the last ends.

        `following` is None at the end of a sentence. Otherwise it is the next word, as far as it is known.
        A voice follows those of the controls that it can.
        """

    def render(self, seconds: float) -> Samples:
        """The next sound, about that much at most. It is empty when more must be added first."""


class Voice(Protocol):
    rate: int

    @property
    def speakers(self) -> Sequence[str]:
        """The names that `begin` takes. The first is the default."""

    def begin(self, speaker: str) -> Speech: ...


class NoVoice:
    rate = 0
    speakers: Sequence[str] = ()

    def begin(self, speaker: str) -> Speech:
        raise RuntimeError("these brains were loaded without a voice")
