"""One call: each client event is checked, then carried out."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.formats import WireFormat, resample
from mindpace.core import protocol
from mindpace.core.clock import RATE
from mindpace.core.conversation import Item, check_pairing, new_id
from mindpace.core.protocol import explained
from mindpace.core.record import TurnRecord
from mindpace.core.settings import Settings
from mindpace.core.tools import ToolCall
from mindpace.errors import MindpaceError, ProtocolError
from mindpace.formulation.call_writer import check_tools
from mindpace.runtime.brains import Brains
from mindpace.runtime.call import Call
from mindpace.runtime.hearing import MAX_TURN, Hearing
from mindpace.runtime.recording import Recording
from mindpace.runtime.responder import Responder
from mindpace.runtime.response_events import announce_item
from mindpace.runtime.utterance import Utterance


class Session:
    def __init__(self, call: Call, record: Callable[[TurnRecord], None]) -> None:
        self._call = call
        self._responder = Responder(call, record)
        self._hearing = Hearing(call, self._responder)
        self._announce_settings("created")
        self._responder.prefill()

    async def receive(self, frame: str | bytes) -> None:
        event = None
        try:
            event = protocol.parse(frame)
            await self._handle(event)
        except ProtocolError as error:
            self._call.outbox.error(error, event.event_id if event else None)
        await self._call.catch_up()

    def close(self) -> None:
        self._hearing.close()
        self._responder.interrupt("client_cancelled")
        for task in self._call.transcribing.values():
            task.cancel()
        self._call.screening.close()
        self._call.slot.close()

    async def _handle(self, event: protocol.ClientEvent) -> None:
        call = self._call
        match event:
            case protocol.Append():
                await self._hearing.append(event.audio)
            case protocol.Commit():
                self._hearing.commit()
            case protocol.Clear():
                self._hearing.clear()
                call.outbox.emit("input_audio_buffer.cleared")
            case protocol.SessionUpdate():
                await self._update(event.session)
            case protocol.CreateItem():
                self._create_item(event.item, event.previous_item_id)
            case protocol.RetrieveItem():
                item = call.conversation.get(event.item_id, "retrieve")
                call.outbox.emit("conversation.item.retrieved", item=item.as_json())
            case protocol.DeleteItem():
                call.conversation.items.remove(self._silenced(call.conversation.get(event.item_id, "delete")))
                call.outbox.emit("conversation.item.deleted", item_id=event.item_id)
                self._responder.prefill()
            case protocol.TruncateItem():
                self._truncate(call.conversation.get(event.item_id, "truncate"), event.audio_end_ms)
            case protocol.CreateResponse():
                await self._create_response(event.response or protocol.ResponseOptions())
            case protocol.CancelResponse():
                response = self._responder.active
                if response is None or event.response_id not in (None, response.id):
                    raise ProtocolError(
                        "response_cancel_not_active", "Cancellation failed: no such response is active."
                    )
                response.cancel("client_cancelled")

    async def _changed(self, changes: protocol.Json, param: str) -> Settings:
        return await changed(self._call.settings, changes, param, self._call.slot.brains)

    async def _update(self, changes: protocol.Json) -> None:
        before = self._call.settings
        self._call.settings = after = self._responder.admit(await self._changed(changes, "session"))
        self._hearing.configure()
        self._announce_settings("updated")
        if (after.instructions, after.offer.tools) != (before.instructions, before.offer.tools):
            self._responder.prefill()

    def _announce_settings(self, stage: str) -> None:
        self._call.outbox.emit(f"session.{stage}", session=session_json(self._call.id, self._call.settings))

    def _create_item(self, new: protocol.NewItem, after: str | None) -> None:
        self._check_length([new], "item.content")
        item = _as_item(new)
        self._call.conversation.add(item, after)
        announce_item(self._call.outbox, self._call.conversation, item, "added", "done")
        self._transcribe(item, new)
        self._responder.prefill()

    def _check_length(self, entries: Sequence[protocol.NewItem | protocol.ItemReference], param: str) -> None:
        """Before any of it is decoded: one event holds 26 minutes of G.711."""
        size = sum(len(part.audio or b"") for entry in entries if entry.type == "message" for part in entry.content)
        if size / self._wire.sample_bytes / self._wire.rate > MAX_TURN / RATE:
            raise ProtocolError("audio_too_long", f"The audio is too long: the limit is {MAX_TURN // RATE} s.", param)

    @property
    def _wire(self) -> WireFormat:
        form = self._call.settings.audio.input.format
        return WireFormat(form.type, form.hertz)

    def _transcribe(self, item: Item, new: protocol.NewItem) -> None:
        """Take in the sound of an item, and recognise the parts that came as audio alone."""
        if not isinstance(new, protocol.NewMessage):
            return
        wire = self._wire
        sent = [(part.type == "input_audio" and part.audio) or b"" for part in new.content]
        if not any(sent):
            return
        clips = [
            resample(wire.decode(data[: len(data) - len(data) % wire.sample_bytes]), wire.rate, RATE) for data in sent
        ]

        async def hear(clip: Samples) -> str:
            utterance = Utterance()
            utterance.append(clip)
            return (await utterance.transcribe(partial(self._call.slot.recognise, urgent=False))).text

        async def words() -> str:
            parts = zip(new.content, clips, strict=True)
            return " ".join([await hear(clip) if part.words is None else part.words for part, clip in parts])

        whole = np.concatenate(clips)
        self._call.transcribe(item, words(), len(whole) / RATE, Recording.of(self._call.slot, whole))

    def _truncate(self, item: Item, heard_ms: int) -> None:
        if item.role != "assistant" or item.call:
            raise ProtocolError("unsupported_content_type", "Only assistant messages can be truncated.", "item_id")
        self._silenced(item).truncate(heard_ms / 1000)
        end_ms = min(heard_ms, round(item.seconds * 1000))
        self._call.outbox.emit("conversation.item.truncated", item_id=item.id, content_index=0, audio_end_ms=end_ms)

    def _silenced(self, item: Item) -> Item:
        """A reply that the client cuts or deletes has nothing more to say."""
        if self._responder.active and self._responder.active.item is item:
            self._responder.active.cancel("client_cancelled")
        return item

    async def _create_response(self, options: protocol.ResponseOptions) -> None:
        settings = await self._changed(options.overrides(), "response")
        if self._responder.active:
            message = f"Response {self._responder.active.id} is still in progress."
            raise ProtocolError("conversation_already_has_active_response", message)
        if settings.tool_choice == "required" and not settings.tools:  # A session may get its tools later.
            raise ProtocolError("invalid_value", "A call is required, but there are no tools.", "response.tool_choice")
        items = None if options.input is None else self._input(options.input)
        self._responder.start(settings, items, options.metadata, remembered=options.conversation != "none")

    def _input(self, entries: list[protocol.NewItem | protocol.ItemReference]) -> list[Item]:
        self._check_length(entries, "response.input")
        items: list[Item] = []
        for entry in entries:
            if entry.type == "item_reference":
                item = self._call.conversation.get(entry.id, "reference", "response.input")
            else:
                item = _as_item(entry)
            check_pairing(item, items, "response.input")
            items.append(item)
        for item, entry in zip(items, entries, strict=True):
            if entry.type == "message":
                self._transcribe(item, entry)
        return items


async def changed(settings: Settings, changes: protocol.Json, param: str, brains: Brains) -> Settings:
    """Raises `ProtocolError` for changes that are malformed, or that these brains cannot follow."""
    with explained(param):
        settings = settings.updated(changes)
    if changes.get("tools"):
        try:
            await asyncio.to_thread(check_tools, brains.language_model.chat, settings.tools)
        except MindpaceError as error:
            raise ProtocolError("invalid_value", f"Invalid {param}.tools: {error}.", f"{param}.tools") from error
    return settings


def session_json(session_id: str, settings: Settings) -> protocol.Json:
    return {"id": session_id, "object": "realtime.session"} | settings.model_dump()


def _as_item(new: protocol.NewItem) -> Item:
    item_id = new.id or new_id("item")
    if new.type == "function_call":
        return Item(item_id, "assistant", "", call=ToolCall(new.name, new.arguments, new.call_id or new_id("call")))
    if new.type == "function_call_output":
        return Item(item_id, "tool", new.output, answers=new.call_id)
    words = [part.words for part in new.content]
    text = None if None in words else "\n".join(map(str, words))
    spoken = new.role != "system" and any(part.type.endswith("audio") for part in new.content)
    return Item(item_id, new.role, text, spoken)
