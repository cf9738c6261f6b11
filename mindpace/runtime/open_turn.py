"""A turn that the caller has begun: its audio, the one pass over it that is running, and the words so far."""

import asyncio
import time
from collections.abc import Coroutine
from itertools import takewhile

from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.core.conversation import new_id
from mindpace.core.record import Milestones
from mindpace.runtime.recording import Recording
from mindpace.runtime.utterance import Recognise, Utterance

HINDSIGHT_SECONDS = 0.25  # Further from the last voice than this, a sound is not part of the speech.


class OpenTurn:
    def __init__(self, start: int, recording: Recording) -> None:
        self.start = start
        self.item_id = new_id("item")
        self.utterance = Utterance()
        self.recording = recording
        self.announced = False
        self._task: asyncio.Task[None] | None = None
        self.epoch = 0
        """Counts the times that the caller went on after a pause."""
        self._final: tuple[str, dict[str, float]] | None = None
        self._last_voice: tuple[int, float] | None = None
        self._previous: list[str] = []
        self._shown = ""

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def run(self, work: Coroutine[None, None, None]) -> None:
        self.cancel()
        self._task = asyncio.create_task(work)

    async def wait(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def append(self, audio: Samples) -> None:
        self.utterance.append(audio)
        self.recording.append(audio)

    def note_voice(self, spoken_at: float) -> None:
        """The audio so far ends in voice, which was spoken at this time."""
        self._last_voice = (self.utterance.samples, spoken_at)
        self.recording.note_voice()

    def conclude(self, text: str, reached: dict[str, float]) -> None:
        self._final = (text, reached)

    def reopen(self) -> None:
        self._final = None
        self.epoch += 1

    async def finish(self, recognise: Recognise) -> tuple[str, Milestones | None]:
        """The final transcript, and the turn's timing so far."""
        if self._last_voice is None:
            return "", None
        position, spoken_at = self._last_voice
        offset = ((self.utterance.speech_end() or position) - position) / RATE
        spoken_at = min(spoken_at + max(-HINDSIGHT_SECONDS, min(offset, HINDSIGHT_SECONDS)), time.monotonic())
        if self._final:
            text, reached = self._final
        else:
            noticed = time.monotonic()
            text = (await self.utterance.transcribe(recognise)).text
            reached = {"detect": noticed, "recognise": time.monotonic()}
        return text, Milestones(spoken_at, "speech", reached)

    def settle(self, text: str) -> str:
        """The words on which this transcript and the last agree. A last word may be cut off, and does not count."""
        words, previous = text.split()[:-1], self._previous
        self._previous = words
        return " ".join(
            new for new, _ in takewhile(lambda pair: pair[0] == pair[1], zip(words, previous, strict=False))
        )

    def unshown(self, words: str) -> str:
        """What `words` add to those that the client has. Deltas cannot take words back; the final transcript does."""
        new = words.split()[len(self._shown.split()) :]
        delta = "".join(f" {word}" for word in new) if self._shown else " ".join(new)
        self._shown += delta
        return delta
