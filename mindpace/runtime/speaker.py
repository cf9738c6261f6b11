"""Turns a reply's text into sound as it is written, in phrases as long as the playback buffer allows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mindpace.articulation.voice import Voice
from mindpace.audio import Samples
from mindpace.audio.formats import Resampler
from mindpace.audio.levels import first_audible
from mindpace.core.conversation import TimedWord
from mindpace.core.script import Script
from mindpace.core.speakable import Word, spoken_text
from mindpace.core.styles import NEUTRAL, Controls

FIRST_LETTERS = 6  # A shorter opening would be over before the next phrase is ready.
# A slower model than this opens with a letter more for each 2 ms, which lasts while some 25 more tokens are written.
QUICK_TOKEN_SECONDS, LETTER_SECONDS, MOST_FIRST_LETTERS = 0.02, 0.002, 24
FIRST_SECONDS = 0.2
LATER_SECONDS = 0.8
LOW_SECONDS = 0.4  # With less than this to play, prosody gives way to keeping up.
ATTACK_SECONDS = 0.004  # Kept before the first audible sample.


@dataclass(frozen=True)
class Spoken:
    """The next audio, and words whose times are now known. No word comes later than its audio."""

    audio: Samples
    words: list[TimedWord]


class Speaker:
    def __init__(
        self, voice: Voice, rate: int, name: str = "", controls: Controls = NEUTRAL, token_seconds: float = 0
    ) -> None:
        """A `name` that the voice does not know means its default speaker. Style tags work on top of `controls`.

        `token_seconds` is how long the language model takes over a token.
        """
        more = int(max(0, token_seconds - QUICK_TOKEN_SECONDS) / LETTER_SECONDS)
        self._first_letters = min(FIRST_LETTERS + more, MOST_FIRST_LETTERS)
        self._speech = voice.begin(name if name in voice.speakers else voice.speakers[0])
        self._controls = controls
        self._voice_rate = voice.rate
        self._resampler = Resampler(voice.rate, rate)
        self._script = Script()
        self._timed: list[tuple[str, int, int]] = []
        self._closed = False
        # In the voice's samples, counted from its very first.
        self._planned = self._rendered = self._skipped = 0

    @property
    def seconds(self) -> float:
        """The audio made so far."""
        return (self._rendered - self._skipped) / self._voice_rate

    @property
    def planned_seconds(self) -> float:
        return (self._planned - self._skipped) / self._voice_rate

    def feed(self, text: str) -> None:
        self._script.feed(text)

    def settle(self) -> None:
        """The last word is whole, and the next is a while off."""
        self._script.settle()

    def close(self) -> None:
        self._script.close()
        self._closed = True

    def plan(self, played: float) -> bool:
        """Plan one more phrase, if it is time to."""
        if not self._planned and not self._closed and _too_short(self._script.waiting, self._first_letters):
            return False
        phrase, style = self._script.take(hurry=self.planned_seconds - played < LOW_SECONDS)
        if not phrase:
            return False
        following = None if phrase[-1].ends_sentence else self._script.upcoming()
        bounds = self._speech.add(spoken_text(phrase).split(), following, self._controls.styled(style))
        self._planned = bounds[-1]
        # A written word may be several spoken ones, or none.
        ends = accumulate(_spoken_count(word) for word in phrase)
        edges = [bounds[0], *(bounds[min(end, len(bounds) - 1)] for end in ends)]
        self._timed += [(word.written, start, end) for word, start, end in zip(phrase, edges, edges[1:], strict=False)]
        return True

    def render(self) -> Spoken | None:
        while len(audio := self._speech.render(LATER_SECONDS if self.seconds else FIRST_SECONDS)):
            silent = 0 if self.seconds else self._leading_silence(audio)
            self._rendered += len(audio)
            self._skipped += silent
            if silent < len(audio):
                return Spoken(self._resampler.feed(audio[silent:]), self._take_words())
        return None

    def drain(self) -> Spoken:
        """What is left when everything has been planned and rendered."""
        return Spoken(self._resampler.close() if self.seconds else np.zeros(0, np.float32), self._take_words())

    def read(self, pieces: Iterable[str], *, live: bool = False) -> Iterator[Spoken]:
        """Speak a whole text. A `live` reading opens with short phrases, as a reply does that a caller waits for."""
        for piece in pieces:
            self.feed(piece)
            yield from self._catch_up(live)
        self.close()
        yield from self._catch_up(live)
        yield self.drain()

    def _catch_up(self, live: bool) -> Iterator[Spoken]:
        while self.plan(played=0 if live else -math.inf):
            yield from iter(self.render, None)

    def _leading_silence(self, audio: Samples) -> int:
        start = first_audible(audio, self._voice_rate)
        return len(audio) if start is None else max(0, start - round(ATTACK_SECONDS * self._voice_rate))

    def _take_words(self) -> list[TimedWord]:
        timed, self._timed = self._timed, []
        return [
            TimedWord(text, *(max(0, edge - self._skipped) / self._voice_rate for edge in edges))
            for text, *edges in timed
        ]


def _too_short(words: list[Word], fewest: int) -> bool:
    letters = sum(map(str.isalpha, spoken_text(words)))
    return letters < fewest and not any(word.ends_sentence or word.spoken.endswith(",") for word in words)


def _spoken_count(word: Word) -> int:
    return len(word.spoken.split()) if any(map(str.isalnum, word.spoken)) else 0
