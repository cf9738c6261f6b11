"""The events that frame one response, in the protocol's order."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mindpace.core.conversation import Conversation, Item, new_id
from mindpace.core.protocol import Json
from mindpace.core.settings import Settings
from mindpace.core.tools import ToolCall
from mindpace.runtime.outbox import Outbox


def announce_item(outbox: Outbox, conversation: Conversation, item: Item, *stages: str) -> None:
    for stage in stages:
        outbox.emit(f"conversation.item.{stage}", item=item.as_json(), previous_item_id=conversation.id_before(item))


class ResponseEvents:
    """`conversation` is None for a response that stays outside it."""

    def __init__(
        self, outbox: Outbox, conversation: Conversation | None, settings: Settings, metadata: dict[str, str] | None
    ) -> None:
        self.id = new_id("resp")
        spoken = settings.output_modalities == ["audio"]
        self.item = Item(new_id("item"), "assistant", "", spoken, status="in_progress")
        self.remembered = conversation is not None
        self.settings = settings
        self._output: list[Item] = []
        self._earlier = set(conversation.items if conversation else ())
        self._outbox = outbox
        self._conversation = conversation
        self._part, self._key = ("audio", "transcript") if spoken else ("text", "text")
        self._words = "response.output_audio_transcript" if spoken else "response.output_text"
        self._place = {"response_id": self.id, "item_id": self.item.id, "output_index": 0, "content_index": 0}
        self._response = {
            "id": self.id,
            "object": "realtime.response",
            "conversation_id": conversation.id if conversation else None,
            "output_modalities": settings.output_modalities,
            "max_output_tokens": settings.max_output_tokens,
            "audio": {"output": settings.audio.output.model_dump(exclude={"speed"})},
            "metadata": metadata,
        }

    def open(self) -> None:
        unfinished: Json = {"status": "in_progress", "status_details": None, "output": [], "usage": None}
        self._outbox.emit("response.created", response=self._response | unfinished)
        if not self.settings.offer.tools:  # Otherwise the reply may be calls alone, and have no message.
            self.open_message()

    def open_message(self) -> None:
        if not self._output:
            self._add(self.item)
            self._outbox.emit("response.content_part.added", **self._place, part={"type": self._part, self._key: ""})

    def text(self, text: str) -> None:
        self.open_message()
        self.item.text = f"{self.item.text}{text}"
        self._outbox.emit(f"{self._words}.delta", **self._place, delta=text)

    def audio(self, data: bytes, **extras: Any) -> None:
        self.open_message()
        self._outbox.emit("response.output_audio.delta", **self._place, delta=base64.b64encode(data).decode(), **extras)

    def thought(self, text: str, at_ms: float) -> None:
        if self.settings.mindpace.thoughts:
            self._outbox.emit("mindpace.thought.delta", response_id=self.id, delta=text, at_ms=at_ms)

    def close(self, outcome: Json, calls: Sequence[ToolCall], **extras: Any) -> None:
        """The calls leave together with the response's end, so no interruption can come between their events."""
        if self._output:
            self._close_message()
        for call in calls:
            self._call(replace(call, id=new_id("call")))
        response = self._response | outcome | {"output": [item.as_json() for item in self._output]}
        self._outbox.emit("response.done", response=response, **extras)

    def _close_message(self) -> None:
        words = {self._key: self.item.text}
        if self.item.spoken:
            self._outbox.emit("response.output_audio.done", **self._place)
        self._outbox.emit(f"{self._words}.done", **self._place, **words)
        self._outbox.emit("response.content_part.done", **self._place, part={"type": self._part, **words})
        self._finish(self.item)

    def _call(self, call: ToolCall) -> None:
        item = Item(new_id("item"), "assistant", "", status="in_progress", call=call)
        place = {"response_id": self.id, "item_id": item.id, "output_index": len(self._output), "call_id": call.id}
        self._add(item)
        self._outbox.emit("response.function_call_arguments.delta", **place, delta=call.arguments)
        self._outbox.emit("response.function_call_arguments.done", **place, name=call.name, arguments=call.arguments)
        item.status = "completed"
        self._finish(item)

    def _add(self, item: Item) -> None:
        self._output.append(item)
        self._output_item("added", item)
        if self._conversation:
            # What has been added since the response began was not answered by it, and stays behind it.
            earlier = (other.id for other in reversed(self._conversation.items) if other in self._earlier)
            self._conversation.add(item, next(earlier, "root"))
            self._earlier.add(item)
            announce_item(self._outbox, self._conversation, item, "added")

    def _finish(self, item: Item) -> None:
        if self._conversation and item in self._conversation.items:
            announce_item(self._outbox, self._conversation, item, "done")
        self._output_item("done", item)

    def _output_item(self, stage: str, item: Item) -> None:
        place = {"response_id": self.id, "output_index": self._output.index(item)}
        self._outbox.emit(f"response.output_item.{stage}", **place, item=item.as_json())
