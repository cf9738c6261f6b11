"""One response on the event loop: it takes the engine's output, paces it out and accounts for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from mindpace.audio import Samples
from mindpace.audio.formats import WireFormat
from mindpace.core.conversation import without_repeats
from mindpace.core.protocol import Json
from mindpace.core.record import Milestones, Status
from mindpace.core.settings import Format
from mindpace.core.tools import ToolCall
from mindpace.runtime import failures
from mindpace.runtime.engine import Finished
from mindpace.runtime.playout import Playout
from mindpace.runtime.reply import Thought, Written
from mindpace.runtime.response_events import ResponseEvents
from mindpace.runtime.slot import Draft
from mindpace.runtime.speaker import Spoken

TICK_SECONDS = 0.02

CancelReason = Literal["turn_detected", "client_cancelled"]


@dataclass(frozen=True)
class Hooks:
    begin: Callable[[], Awaitable[tuple[Draft, Milestones]]]
    """Waits for the transcripts that the reply depends on, and starts it."""
    sent: Callable[[Samples, int], None]
    written: Callable[[str], None]
    ended: Callable[[Json], None]
    """Gets the response's share of the turn record."""


class Response:
    def __init__(self, events: ResponseEvents, audio: Format, hooks: Hooks) -> None:
        self.id = events.id
        self.item = events.item
        self._events = events
        self._hooks = hooks
        self._wire = WireFormat(audio.type, audio.hertz)
        self._playout = Playout(audio.hertz)
        self._draft: Draft | None = None
        self._milestones = Milestones(time.monotonic())
        self._timing: Json = {"first_packet_ms": None, "stages_ms": {}}
        self._outcome: tuple[Status, Json] | None = None  # Known once the engine has no more to give.
        self._calls: tuple[ToolCall, ...] = ()
        self._paused = False
        self._wake = asyncio.Event()
        events.open()
        self._tasks = [asyncio.create_task(self._collect()), asyncio.create_task(self._pace())]

    @property
    def in_background(self) -> bool:
        """Text outside the conversation is the client's own business, and not something that the caller talks over."""
        return not self.item.spoken and not self._events.remembered

    @property
    def asking(self) -> bool:
        return self._playout.asking

    def pause(self) -> None:
        self._paused = True
        self._playout.pause()

    def resume(self) -> None:
        self._paused, before = False, self._playout.repeated
        self._playout.resume()
        self.item.repeat_last_word(self._playout.repeated - before)
        self._wake.set()

    def cancel(self, reason: CancelReason) -> None:
        self._end("cancelled", {"reason": reason})

    async def _collect(self) -> None:
        outcome: tuple[Status, Json] = ("completed", {})
        try:
            self._draft, self._milestones = await self._hooks.begin()
            while not isinstance(output := await self._draft.job.next(), Finished):
                match output:
                    case str(text):
                        self._note_first_packet()
                        self._events.text(text)
                    case Spoken():
                        if self._playout.empty:
                            self._wake.set()
                        self._playout.add(output)
                    case Thought(text, at):
                        self._events.thought(text, self._since_start_ms(at))
                    case Written(text, cut_short, calls):
                        asked = self._draft.reply.request.question
                        self._calls = calls if asked.offer.required else without_repeats(calls, asked.messages)
                        if text.strip():
                            self._events.open_message()
                        if not calls:  # After a call, the model next reads its result, not a turn of the caller's.
                            self._hooks.written(text)
                        if cut_short:
                            outcome = ("incomplete", {"reason": "max_output_tokens"})
        except Exception as error:  # What was ready is still spoken; then the response fails with the cause.
            outcome = ("failed", {"error": failures.describe(error)})
        self._outcome = outcome
        self._wake.set()

    async def _pace(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._send_due(time.monotonic())
            # A caller who has begun to speak may be taking the request back, so calls wait like audio.
            if self._outcome and self._playout.empty and not (self._calls and self._paused):
                return self._end(*self._outcome)
            self._wake.clear()
            tick = loop.call_later(TICK_SECONDS, self._wake.set)
            await self._wake.wait()
            tick.cancel()

    def _send_due(self, now: float) -> None:
        audio, words = self._playout.take(now, last=self._outcome is not None)
        if len(audio):
            extras = {"mindpace": self._timing} if self._note_first_packet() else {}
            self._events.audio(self._wire.encode(audio), **extras)
            self._hooks.sent(audio, self._wire.rate)
            self.item.seconds = self._playout.sent
        if words:
            self.item.words += words
            self._events.text("".join(word.text for word in words))
        if self._draft:
            self._draft.reply.played = self._playout.played(now) - self._playout.repeated

    def _note_first_packet(self) -> bool:
        if self._draft is None or self._timing["first_packet_ms"] is not None:
            return False
        now = time.monotonic()
        stages = self._milestones.stages_ms(dict(self._draft.reply.reached), now)
        self._timing.update(first_packet_ms=self._since_start_ms(now), stages_ms=stages)
        return True

    def _since_start_ms(self, moment: float) -> float:
        return round((moment - self._milestones.start) * 1000, 1)

    def _end(self, status: Status, details: Json) -> None:
        for task in self._tasks:
            task.cancel()
        tokens = {"input_tokens": 0, "output_tokens": 0}
        if self._draft:
            self._draft.close()
            tokens = {name: getattr(self._draft.reply, name) for name in tokens}
        self.item.status = "completed" if status == "completed" else "incomplete"
        if status == "cancelled" and self.item.spoken:
            self.item.keep_heard(self._playout.played(time.monotonic()))
        outcome = {
            "status": status,
            "status_details": {"type": status, **details} if details else None,
            "usage": {**tokens, "total_tokens": sum(tokens.values())},
        }
        calls = self._calls if status in ("completed", "incomplete") else ()
        self._events.close(outcome, calls, mindpace=self._timing)
        self._hooks.ended(
            {
                "response_id": self.id,
                "source": self._milestones.source,
                "status": status,
                "reason": details["error"]["code"] if "error" in details else details.get("reason"),
                "longest_stall_ms": round(self._playout.longest_stall * 1000, 1),
                "audio_ms": round(self._playout.sent * 1000, 1),
                "think": self._events.settings.mindpace.think,
                "thought_tokens": self._draft.reply.thought_tokens if self._draft else 0,
                "before_sound": self._draft.reply.before_sound if self._draft else None,
                "calls": [call.name for call in calls],
                **self._timing,
                **tokens,
            }
        )
