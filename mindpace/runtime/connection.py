"""Carries one call's events over its socket, within the limits on rate, idle time and unread events."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import Literal

from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.websockets import WebSocket, WebSocketDisconnect

from mindpace.core.protocol import BURST_BYTES, MAX_BYTES_PER_SECOND
from mindpace.core.record import TurnRecord
from mindpace.runtime.call import Call
from mindpace.runtime.session import Session

CLOSE_SECONDS = 1  # A client that does not read cannot be told why its call ends.

Ending = Literal["closed", "idle", "slow_reader"]


class Allowance:
    """A token bucket for one client's input."""

    def __init__(self) -> None:
        self._spent_until = -math.inf

    def spend(self, size: int, now: float) -> float:
        """When the next event may be read, after one of this size."""
        full = now - BURST_BYTES / MAX_BYTES_PER_SECOND
        self._spent_until = max(self._spent_until, full) + size / MAX_BYTES_PER_SECOND
        return max(now, self._spent_until)


class Connection:
    def __init__(self, socket: WebSocket, call: Call, idle_seconds: float) -> None:
        self._socket = socket
        self._call = call
        self._idle_seconds = idle_seconds
        self._last_event = time.monotonic()  # In either direction.
        self._handling = False

    async def converse(self, record: Callable[[TurnRecord], None]) -> Ending:
        session = Session(self._call, record)
        tasks = [asyncio.create_task(work) for work in (self._read(session), self._write(), self._lag(), self._rest())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            ending = done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            session.close()
        if ending == "idle":
            await self._close(f"The call was idle for {self._idle_seconds:g} s")
        elif ending == "slow_reader":
            await self._close("The client fell too far behind in reading")
        return ending

    async def _read(self, session: Session) -> Ending:
        allowance = Allowance()
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            frame = message["bytes"] if message.get("text") is None else message["text"]
            self._handling, next_read = True, allowance.spend(len(frame), time.monotonic())
            await session.receive(frame)
            if (early := next_read - time.monotonic()) > 0:
                await asyncio.sleep(early)  # TCP holds the sender back meanwhile, so nothing is lost.
            self._handling, self._last_event = False, time.monotonic()
        return "closed"

    async def _write(self) -> Ending:
        async def send(frame: str) -> None:
            await self._socket.send_text(frame)
            self._last_event = time.monotonic()

        with _unless_gone():
            await self._call.outbox.drain_into(send)
        return "closed"

    async def _lag(self) -> Ending:
        await self._call.outbox.overflowed.wait()
        return "slow_reader"

    async def _rest(self) -> Ending:
        while True:
            quiet = 0 if self._handling else time.monotonic() - self._last_event
            if quiet >= self._idle_seconds:
                return "idle"
            await asyncio.sleep(self._idle_seconds - quiet)

    async def _close(self, reason: str) -> None:
        with _unless_gone(), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._socket.close(WS_1008_POLICY_VIOLATION, reason)


def _unless_gone() -> contextlib.suppress:
    return contextlib.suppress(WebSocketDisconnect, RuntimeError)  # The latter: the transport has closed.
