"""Starts a call's responses, one at a time, and keeps the model's cache ready for the next."""

import asyncio
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import cast

from mindpace.audio import Samples
from mindpace.core.conversation import Item, Message, messages
from mindpace.core.protocol import Json
from mindpace.core.record import Milestones, TurnRecord
from mindpace.core.settings import Settings
from mindpace.errors import MindpaceError
from mindpace.formulation.ending import Ending
from mindpace.formulation.question import Question
from mindpace.runtime.call import Call
from mindpace.runtime.reply import Request
from mindpace.runtime.response import CancelReason, Hooks, Response
from mindpace.runtime.response_events import ResponseEvents
from mindpace.runtime.slot import Draft

UNSAID = Message("", "user", "")


class Responder:
    def __init__(self, call: Call, record: Callable[[TurnRecord], None]) -> None:
        self.active: Response | None = None
        self._call = call
        self._record = record
        self._turns = 0
        self._owed = False
        self._voice: str | None = None  # The one that the caller has heard.

    @property
    def reply(self) -> Response | None:
        """The active response, if it addresses the caller."""
        return None if self.active is None or self.active.in_background else self.active

    def admit(self, settings: Settings) -> Settings:
        """The voice cannot change once it has spoken. That is no error, since some clients hang up at one."""
        return settings if self._voice is None else settings.updated({"audio": {"output": {"voice": self._voice}}})

    def answer(self) -> None:
        """Respond to a finished turn: now, or after the reply that it did not interrupt."""
        self._owed = self.active is not None
        if not self._owed:
            self.start(self._call.settings)

    def start(
        self,
        settings: Settings,
        items: Sequence[Item] | None = None,
        metadata: dict[str, str] | None = None,
        *,
        remembered: bool = True,
    ) -> None:
        """Respond to `items`, or else to the conversation so far."""
        call, requested, settings = self._call, time.monotonic(), self.admit(settings)
        context = list(call.conversation.items if items is None else items)
        turn = context[-1] if context and context[-1].role == "user" else None
        events = ResponseEvents(call.outbox, call.conversation if remembered else None, settings, metadata)

        async def begin() -> tuple[Draft, Milestones]:
            if pending := [call.transcribing[item] for item in context if item in call.transcribing]:
                await asyncio.wait(pending)
            if turn and turn.text is None:
                raise MindpaceError("the caller's last turn could not be transcribed")
            milestones = Milestones(requested)
            if turn and turn.milestones:  # Only the first answer to a spoken turn is timed from its end.
                milestones, turn.milestones = turn.milestones, None
            return call.slot.release(_request(settings, messages(context))), milestones

        def sent(audio: Samples, rate: int) -> None:
            call.echo.play(audio, rate)
            if self._voice is None:
                self._voice = settings.audio.output.voice
                call.settings = self.admit(call.settings)

        def written(text: str) -> None:
            history = [
                Item(item.id, item.role, text) if item is events.item else item for item in call.conversation.items
            ]
            call.slot.prefill(_question(call.settings, messages(history)), UNSAID, trim=True)

        def ended(measures: Json) -> None:
            self.active = None
            self._turns += 1
            words = {"transcript": turn and turn.text, "reply": events.item.text}
            record = TurnRecord(time=datetime.now(UTC), call_id=call.id, turn=self._turns, **measures, **words)
            call.screening.complete(record, context, self._record)
            self.prefill(trim=True)
            if self._owed:
                self.answer()

        self.active = Response(events, settings.audio.output.format, Hooks(begin, sent, written, ended))

    def interrupt(self, reason: CancelReason) -> None:
        """The caller has taken the floor, or gone: nothing that was due is said any more."""
        self._owed = False
        if response := self.reply if reason == "turn_detected" else self.active:
            response.cancel(reason)

    def prefill(self, turn: Message = UNSAID, *, trim: bool = False) -> None:
        if self.active is None:
            self._call.slot.prefill(_question(self._call.settings, self._history()), turn, trim=trim)

    async def speculate(self, turn: Message) -> Ending | None:
        """Prepare the reply to a turn that may be over, and learn how finished it reads. None if other work cut in."""
        draft = self._call.slot.speculate(_request(self._call.settings, (*self._history(), turn)))
        return cast(Ending | None, await draft.job.next(consume=False))

    def _history(self) -> tuple[Message, ...]:
        return messages(self._call.conversation.items)


def _request(settings: Settings, history: tuple[Message, ...]) -> Request:
    output = settings.audio.output
    rate = output.format.hertz if settings.output_modalities == ["audio"] else None
    return Request(_question(settings, history), rate, output.speed, output.voice)


def _question(settings: Settings, history: tuple[Message, ...]) -> Question:
    limit = None if settings.max_output_tokens == "inf" else settings.max_output_tokens
    return Question(settings.instructions, history, settings.offer, settings.mindpace.think, limit)
