"""Checks one caller's turns for a fake voice, in time that no reply needs."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import cast
from weakref import WeakKeyDictionary

from mindpace.audio import Samples
from mindpace.core.conversation import Item
from mindpace.core.record import Detection, TurnRecord
from mindpace.runtime import failures
from mindpace.runtime.engine import Finished
from mindpace.runtime.examination import FAKE, UNKNOWN, Report, examine
from mindpace.runtime.slot import Slot

PATIENCE = 60.0  # Seconds. As a deadline it is later than any other work's.
MOST_WAITING = 4  # Turns.
MOST_HELD = 32  # Records.

Check = asyncio.Task[Report]


class Screening:
    """Without a detector it only passes records on."""

    def __init__(self, slot: Slot, announce: Callable[[Item, Report], None]) -> None:
        self.pressed: Callable[[], bool] = lambda: False
        """Whether a first packet may soon be due. A step cannot be broken off, so none is begun then."""
        self._slot = slot
        self._announce = announce
        self._checks: WeakKeyDictionary[Item, Check] = WeakKeyDictionary()
        self._running: set[Check] = set()
        self._held: deque[tuple[TurnRecord, list[Check], Callable[[TurnRecord], None]]] = deque()

    def begin(self, item: Item, audio: Callable[[], Samples]) -> None:
        if self._slot.brains.fake_detector:
            sound = audio() if len(self._running) < MOST_WAITING else None
            check = self._checks[item] = asyncio.create_task(self._check(item, sound))
            self._running.add(check)
            check.add_done_callback(self._finished)

    def complete(self, record: TurnRecord, context: Sequence[Item], sink: Callable[[TurnRecord], None]) -> None:
        """The record waits for the checks of the turns that it answers, and for the records before it."""
        answered = takewhile(lambda item: item.role != "assistant", reversed(context))
        self._held.append((record, [self._checks[item] for item in answered if item in self._checks], sink))
        self._release(MOST_HELD)

    def close(self) -> None:
        for check in self._running:
            check.cancel()
        self._release(0)

    async def _check(self, item: Item, audio: Samples | None) -> Report:
        try:
            report = await self._examine(audio)
        except Exception as error:  # The call goes on.
            report = Report(verdict=UNKNOWN, reasoning=f"The check failed: {failures.describe(error)['message']}")
        self._announce(item, report)
        return report

    async def _examine(self, audio: Samples | None) -> Report:
        brains = self._slot.brains
        if audio is None or brains.fake_detector is None:
            return Report(verdict=UNKNOWN, reasoning="Too many turns were waiting to be checked.")
        steps = examine(brains.fake_detector, brains.detector, audio)
        job = self._slot.job(steps, lambda now: math.inf if self.pressed() else now + PATIENCE, PATIENCE)
        job.start()
        try:
            return cast(Report, cast(Finished, await job.next()).value)
        finally:
            job.stop()

    def _finished(self, check: Check) -> None:
        self._running.discard(check)
        self._release(MOST_HELD)

    def _release(self, most: int) -> None:
        while self._held:
            record, checks, sink = self._held[0]
            if not all(check.done() for check in checks) and len(self._held) <= most:
                return
            self._held.popleft()
            if reports := [check.result() for check in checks if check.done() and not check.cancelled()]:
                worst = max(reports, key=lambda report: (report.verdict == FAKE, report.score or 0))
                record.detection = Detection(**worst.model_dump(include={*Detection.model_fields}))
            sink(record)
