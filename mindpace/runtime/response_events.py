"""The events that frame one response, in the protocol's order."""

import base64
from typing import Any

from mindpace.core.conversation import Conversation, Item, new_id
from mindpace.core.protocol import Json
from mindpace.core.settings import Settings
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
        self._output_item("added")
        if self._conversation:
            self._conversation.add(self.item)
            announce_item(self._outbox, self._conversation, self.item, "added")
        self._outbox.emit("response.content_part.added", **self._place, part={"type": self._part, self._key: ""})

    def text(self, text: str) -> None:
        self.item.text = f"{self.item.text}{text}"
        self._outbox.emit(f"{self._words}.delta", **self._place, delta=text)

    def audio(self, data: bytes, **extras: Any) -> None:
        self._outbox.emit("response.output_audio.delta", **self._place, delta=base64.b64encode(data).decode(), **extras)

    def close(self, outcome: Json, **extras: Any) -> None:
        words = {self._key: self.item.text}
        if self.item.spoken:
            self._outbox.emit("response.output_audio.done", **self._place)
        self._outbox.emit(f"{self._words}.done", **self._place, **words)
        self._outbox.emit("response.content_part.done", **self._place, part={"type": self._part, **words})
        if self._conversation and self.item in self._conversation.items:
            announce_item(self._outbox, self._conversation, self.item, "done")
        self._output_item("done")
        response = self._response | outcome | {"output": [self.item.as_json()]}
        self._outbox.emit("response.done", response=response, **extras)

    def _output_item(self, stage: str) -> None:
        item = self.item.as_json()
        self._outbox.emit(f"response.output_item.{stage}", response_id=self.id, output_index=0, item=item)
