"""Server events on their way to one client."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from mindpace.core.conversation import new_id
from mindpace.errors import ProtocolError

MAX_BYTES = 8 * 2**20  # Two minutes of audio.


def error_json(error: ProtocolError) -> dict[str, str | None]:
    return {"type": "invalid_request_error", "code": error.code, "message": str(error), "param": error.param}


class Outbox:
    def __init__(self) -> None:
        self._frames: deque[str] = deque()
        self._bytes = 0
        self._filled = asyncio.Event()
        self.overflowed = asyncio.Event()

    def emit(self, kind: str, **fields: Any) -> None:
        if self._bytes > MAX_BYTES:
            self.overflowed.set()
            return
        frame = json.dumps({"type": kind, "event_id": new_id("event"), **fields}, separators=(",", ":"))
        self._frames.append(frame)
        self._bytes += len(frame)
        self._filled.set()

    def error(self, error: ProtocolError, event_id: str | None = None) -> None:
        self.emit("error", error=error_json(error) | {"event_id": error.event_id or event_id})

    async def drain_into(self, send: Callable[[str], Awaitable[None]]) -> None:
        while await self._filled.wait():
            self._filled.clear()
            while self._frames:
                frame = self._frames.popleft()
                self._bytes -= len(frame)
                await send(frame)
