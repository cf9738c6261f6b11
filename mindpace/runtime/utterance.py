"""One turn's audio and its running transcript. Long turns are settled piece by piece, so each pass stays short."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.levels import voiced_span
from mindpace.core.clock import RATE
from mindpace.formulation.recogniser import Transcript, tidy

Recognise = Callable[[Samples, Transcript], Awaitable[Transcript]]

LONGEST_OPEN = 12 * RATE
SHORTEST_PIECE = 3 * RATE
LONGEST_PIECE = 16 * RATE
GAP = RATE // 5  # A piece ends in the middle of the quietest stretch of this length.


class Utterance:
    def __init__(self) -> None:
        self._open: list[Samples] = []
        self._settled: list[str] = []
        self._draft = Transcript()
        self.samples = 0

    def append(self, audio: Samples) -> None:
        self._open.append(audio)
        self.samples += len(audio)

    def speech_end(self) -> int | None:
        """Where the speech ends, by the measure that the benchmark uses. It takes hindsight that the listener lacks."""
        audio = np.concatenate(self._open)[-LONGEST_OPEN:]
        span = voiced_span(audio, RATE)
        return span and self.samples - len(audio) + span[1]

    async def transcribe(self, recognise: Recognise) -> Transcript:
        """The words so far. A pass may be cancelled at any point, but two must not run at once."""
        self._open = [np.concatenate(self._open)]
        while len(audio := self._open[0]) > LONGEST_OPEN:
            cut = _quietest(audio)
            piece = await recognise(audio[:cut], self._draft)
            self._open[0] = self._open[0][cut:]
            self._settled.append(piece.text)
            self._draft = Transcript(tokens=self._draft.tokens[len(piece.tokens) :])
        self._draft = await recognise(audio, self._draft)
        return replace(self._draft, text=tidy(" ".join(filter(None, [*self._settled, self._draft.text]))))


def _quietest(audio: Samples) -> int:
    allowed = audio[SHORTEST_PIECE : min(LONGEST_PIECE, len(audio) - SHORTEST_PIECE)]
    energy = np.cumsum(np.square(allowed, dtype=np.float64))
    return SHORTEST_PIECE + int(np.argmin(energy[GAP:] - energy[:-GAP])) + GAP // 2
