"""The seam for voices."""

from collections.abc import Sequence
from typing import Protocol

from mindpace.audio import Samples


class Speech(Protocol):
    """One reply being spoken. Phrases go in as they are written, and sound comes out in short pieces."""

    def add(self, words: Sequence[str], following: str | None) -> list[int]:
        """Plan a phrase. Returns the sample at which each word starts, and the one at which the last ends.

        `following` is None at the end of a sentence. Otherwise it is the next word, as far as it is known.
        """

    def render(self, seconds: float) -> Samples:
        """The next sound, about that much at most. It is empty when more must be added first."""


class Voice(Protocol):
    rate: int

    def begin(self, speed: float) -> Speech: ...
