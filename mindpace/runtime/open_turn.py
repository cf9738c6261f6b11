"""A turn that the caller has begun: its audio, the one pass over it that is running, and the words so far."""

import asyncio
import time
from collections.abc import Coroutine
from itertools import takewhile

from mindpace.core.conversation import new_id
from mindpace.runtime.utterance import Recognise, Utterance


class OpenTurn:
    def __init__(self, start: int) -> None:
        self.start = start
        self.item_id = new_id("item")
        self.utterance = Utterance()
        self.announced = False
        self.voiced_at = 0.0
        self.task: asyncio.Task[None] | None = None
        self.epoch = 0
        """Counts the times that the caller went on after a pause."""
        self._final: tuple[str, dict[str, float]] | None = None
        self._previous: list[str] = []
        self._shown = ""

    @property
    def busy(self) -> bool:
        return self.task is not None and not self.task.done()

    def run(self, work: Coroutine[None, None, None]) -> None:
        self.cancel()
        self.task = asyncio.create_task(work)

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    def conclude(self, text: str, reached: dict[str, float]) -> None:
        self._final = (text, reached)

    def reopen(self) -> None:
        self._final = None
        self.epoch += 1

    async def finish(self, recognise: Recognise) -> tuple[str, dict[str, float]]:
        """The final transcript, and when the stages that led to it ended."""
        if self._final:
            return self._final
        noticed = time.monotonic()
        text = (await self.utterance.transcribe(recognise)).text if self.utterance.samples else ""
        return text, {"detect": noticed, "recognise": time.monotonic()}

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
