"""How many calls a server holds, and whether it takes another."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Literal

from mindpace.runtime.access import Refusal
from mindpace.runtime.config import Config

RETRY_WHEN_FULL = 5  # Seconds.
RETRY_WHEN_DRAINING = 1  # Another replica can take the call at once.


class Occupancy:
    def __init__(self, config: Config) -> None:
        self.calls = 0
        self.max_calls = config.max_calls
        self._drain_seconds = config.drain_seconds
        self._deadline: float | None = None

    @property
    def status(self) -> Literal["ok", "full", "draining"]:
        if self._deadline is not None:
            return "draining"
        return "full" if self.calls >= self.max_calls else "ok"

    @property
    def drained(self) -> bool:
        return self._deadline is not None and (not self.calls or time.monotonic() >= self._deadline)

    def drain(self) -> None:
        """Take no more calls, and give those in progress their time to end."""
        self._deadline = time.monotonic() + self._drain_seconds

    @contextmanager
    def place(self) -> Iterator[None]:
        """Holds one call's place, or raises `Refusal`."""
        if self.status == "draining":
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "draining", "The server is stopping.", RETRY_WHEN_DRAINING)
        if self.status == "full":
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too_many_calls", "The server is full.", RETRY_WHEN_FULL)
        self.calls += 1
        try:
            yield
        finally:
            self.calls -= 1
