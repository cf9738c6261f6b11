"""The event loop's handle on a job in the engine."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Generator
from typing import TypeVar, cast

from mindpace.errors import StalledError
from mindpace.runtime.engine import Engine, Finished, Job

T = TypeVar("T")


class Remote:
    def __init__(
        self,
        engine: Engine,
        steps: Generator[object, None, object],
        deadline: Callable[[float], float],
        stall_seconds: float,
    ) -> None:
        self._engine = engine
        self._stall_seconds = stall_seconds
        self._loop = asyncio.get_running_loop()
        self._job = Job(steps, deadline, self._deliver)
        self._outputs: deque[object] = deque()
        self._arrived = asyncio.Event()
        self._ended = self._stopped = False

    def start(self) -> None:
        self._stopped = False
        if not self._ended:
            self._engine.add(self._job)

    def stop(self) -> None:
        self._stopped = True
        self._engine.remove(self._job)
        self._arrived.set()

    async def next(self, *, consume: bool = True) -> object:
        """The job's next output, or None if it is stopped first. Raises its error, or `StalledError` if it stalls."""
        began = time.monotonic()
        while not self._outputs:
            if self._stopped:
                return None
            patience = max(began, self._job.stepped_at) + self._stall_seconds - time.monotonic()
            if patience <= 0:
                raise StalledError(f"the model made no progress for {self._stall_seconds:g} s")
            self._arrived.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._arrived.wait()
        if isinstance(self._outputs[0], Exception):
            raise self._outputs[0]
        return self._outputs.popleft() if consume else self._outputs[0]

    def _deliver(self, output: object) -> None:
        self._ended = isinstance(output, Finished | Exception)
        self._outputs.append(output)
        with contextlib.suppress(RuntimeError):  # The loop closed during this step.
            self._loop.call_soon_threadsafe(self._arrived.set)


async def run(engine: Engine, steps: Generator[None, None, T], within: float, stall_seconds: float) -> T:
    """The result of work that yields to whatever is due `within` so many seconds. Cancelling drops the work."""
    remote = Remote(engine, steps, lambda now: now + within, stall_seconds)
    remote.start()
    try:
        return cast(T, cast(Finished, await remote.next()).value)
    finally:
        remote.stop()
