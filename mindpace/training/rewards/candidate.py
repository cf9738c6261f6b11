"""A reply as a judge gets it."""

from dataclasses import dataclass
from functools import cached_property

from mindpace.audio import Samples
from mindpace.core.styles import without_tags
from mindpace.measures import as_spoken
from mindpace.training.rewards.prosody import Prosody, measure_prosody


@dataclass(frozen=True, eq=False)
class Candidate:
    text: str
    audio: Samples | None = None
    """Without it, only the words are judged."""

    @cached_property
    def words(self) -> str:
        """Without style tags: a style counts as far as it can be heard."""
        return without_tags(self.text)

    @cached_property
    def prosody(self) -> Prosody | None:
        return None if self.audio is None else measure_prosody(self.audio)

    @property
    def mute(self) -> bool:
        return not as_spoken(self.words) or (self.audio is not None and self.prosody is None)

    @property
    def clips(self) -> list[Samples]:
        return [] if self.audio is None else [self.audio]

    @property
    def delivery(self) -> str | None:
        """The sound in words, for a judge that cannot listen."""
        if (prosody := self.prosody) is None:
            return None
        pace = len(as_spoken(self.words).split()) / prosody.seconds
        return (
            f"{prosody.seconds:.1f} s at {pace:.1f} words a second; "
            f"pitch varies by {prosody.semitones:.1f} semitones; longest pause {prosody.longest_pause:.1f} s"
        )
