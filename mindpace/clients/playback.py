"""The queue between a call and a sound card."""

import threading
from collections import deque

from mindpace.audio import Samples


class Playback:
    """Reply audio waiting to be played. The call adds to it; the sound card's thread drains it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[tuple[str, Samples]] = deque()
        self._item_id: str | None = None
        self._played = 0

    @property
    def playing(self) -> bool:
        return bool(self._queue)

    def add(self, item_id: str, samples: Samples) -> None:
        with self._lock:
            self._queue.append((item_id, samples))

    def fill(self, block: Samples) -> None:
        """Overwrite the whole block with what comes next, or with silence."""
        with self._lock:
            while len(block) and self._queue:
                item_id, samples = self._queue.popleft()
                count = min(len(block), len(samples))
                block[:count] = samples[:count]
                block = block[count:]
                if count < len(samples):
                    self._queue.appendleft((item_id, samples[count:]))
                self._played = self._played_of(item_id) + count
                self._item_id = item_id
        block[:] = 0

    def stop(self) -> tuple[str, int] | None:
        """Drop what is queued. Gives the reply that was playing and how many of its samples were played."""
        with self._lock:
            item_id = self._queue[0][0] if self._queue else self._item_id
            heard = None if item_id is None else (item_id, self._played_of(item_id))
            self._queue.clear()
            self._item_id = None
            return heard

    def _played_of(self, item_id: str) -> int:
        return self._played if item_id == self._item_id else 0
