"""What a Realtime client sends, its limits, and its parsing."""

import binascii
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_core import from_json

from mindpace.core.settings import MAX_TEXT, Lenient, Name, Text
from mindpace.core.tools import ToolName
from mindpace.errors import ProtocolError

MAX_EVENT_BYTES = 16 * 2**20  # Room for the protocol's largest append.
MAX_VALUES = 20_000  # Parsing costs by the value, and it happens on the loop that paces every call's audio.
MAX_FRAME_BYTES = 2 * MAX_EVENT_BYTES
# In bytes, not seconds of audio: a ping waits behind what the sockets hold, which must pass before it times out.
MAX_BYTES_PER_SECOND = 2**20
BURST_BYTES = 2 * MAX_EVENT_BYTES
MAX_REQUEST_BYTES = 2**20  # The body of an HTTP request.

Json = dict[str, Any]


def _decode(audio: object) -> bytes:
    if not isinstance(audio, str):
        raise ValueError("audio must be a base64 string")
    try:
        return binascii.a2b_base64(audio, strict_mode=True)
    except ValueError as error:
        raise ValueError(f"audio is not base64: {error}") from error


Base64 = Annotated[bytes, BeforeValidator(_decode)]


class Content(Lenient):
    type: Literal["input_text", "output_text", "input_audio", "output_audio"]
    text: Text | None = None
    transcript: Text | None = None
    audio: Base64 | None = None

    @property
    def words(self) -> str | None:
        """None for audio that has to be transcribed."""
        return self.text if self.type.endswith("text") else self.transcript

    @model_validator(mode="after")
    def _has_something(self) -> "Content":
        if self.words is None and not (self.type == "input_audio" and self.audio):
            raise ValueError(
                f"{self.type} content needs {'its text' if self.type.endswith('text') else 'a transcript'}"
            )
        return self


class NewMessage(Lenient):
    type: Literal["message"]
    id: Name | None = None
    role: Literal["system", "user", "assistant"]
    content: list[Content] = Field(max_length=64)

    @model_validator(mode="after")
    def _fits(self) -> "NewMessage":
        if sum(len(part.words or "") for part in self.content) > MAX_TEXT:
            raise ValueError(f"an item holds at most {MAX_TEXT} characters")
        return self


class NewCall(Lenient):
    """A call of an earlier session, when a client replays its history."""

    type: Literal["function_call"]
    id: Name | None = None
    call_id: Name | None = None
    name: ToolName
    arguments: Text

    @field_validator("arguments")
    @classmethod
    def _is_an_object(cls, arguments: str) -> str:
        arguments = arguments.strip() or "{}"
        with suppress(ValueError):
            if isinstance(from_json(arguments, allow_inf_nan=False), dict):
                return arguments
        raise ValueError("it must be the text of a JSON object")


class NewResult(Lenient):
    type: Literal["function_call_output"]
    id: Name | None = None
    call_id: Name
    output: Text = ""  # Pipecat leaves out a result of None.


NewItem = NewMessage | NewCall | NewResult


class ItemReference(Lenient):
    type: Literal["item_reference"]
    id: Name


class ResponseOptions(Lenient):
    conversation: Name | None = None
    input: list[Annotated[NewItem | ItemReference, Field(discriminator="type")]] | None = Field(None, max_length=200)
    metadata: dict[Name, Annotated[str, Field(max_length=512)]] | None = Field(None, max_length=16)
    # These override the session's settings, which check them.
    instructions: Any = None
    output_modalities: Any = None
    max_output_tokens: Any = None
    audio: Any = None
    tools: Any = None
    tool_choice: Any = None
    mindpace: Any = None

    def overrides(self) -> Json:
        return self.model_dump(exclude={"conversation", "input", "metadata"})


class BaseEvent(Lenient):
    event_id: Annotated[str, Field(max_length=512)] | None = None


def _is_realtime(session: Json) -> Json:
    if session.get("type") != "realtime":
        raise ValueError('its type must be "realtime"; the beta protocol and transcription sessions are not served')
    return session


SessionChanges = Annotated[Json, AfterValidator(_is_realtime)]


class SessionUpdate(BaseEvent):
    type: Literal["session.update"]
    session: SessionChanges


class Append(BaseEvent):
    type: Literal["input_audio_buffer.append"]
    audio: Base64


class Commit(BaseEvent):
    type: Literal["input_audio_buffer.commit"]


class Clear(BaseEvent):
    type: Literal["input_audio_buffer.clear"]


class CreateItem(BaseEvent):
    type: Literal["conversation.item.create"]
    item: NewItem = Field(discriminator="type")
    previous_item_id: Name | None = None


class RetrieveItem(BaseEvent):
    type: Literal["conversation.item.retrieve"]
    item_id: Name


class DeleteItem(BaseEvent):
    type: Literal["conversation.item.delete"]
    item_id: Name


class TruncateItem(BaseEvent):
    type: Literal["conversation.item.truncate"]
    item_id: Name
    content_index: Literal[0]
    audio_end_ms: int = Field(ge=0, lt=2**63)


class CreateResponse(BaseEvent):
    type: Literal["response.create"]
    response: ResponseOptions | None = None


class CancelResponse(BaseEvent):
    type: Literal["response.cancel"]
    response_id: Name | None = None


ClientEvent = (
    SessionUpdate
    | Append
    | Commit
    | Clear
    | CreateItem
    | RetrieveItem
    | DeleteItem
    | TruncateItem
    | CreateResponse
    | CancelResponse
)
_EVENTS: dict[str, type[ClientEvent]] = {
    get_args(event.model_fields["type"].annotation)[0]: event for event in get_args(ClientEvent)
}


class Expiry(Lenient):
    anchor: Literal["created_at"] = "created_at"
    seconds: int = Field(600, ge=10, le=7200)


class SecretRequest(Lenient):
    session: SessionChanges | None = None
    expires_after: Expiry | None = None


def parse_secret_request(body: bytes) -> SecretRequest:
    """Raises `ProtocolError`."""
    with explained():
        return SecretRequest.model_validate(_load(body.decode("utf-8-sig", "replace").strip() or "{}", "request"))


def parse(frame: str | bytes) -> ClientEvent:
    """Raises `ProtocolError` for anything but a well-formed client event."""
    if isinstance(frame, bytes):
        raise ProtocolError("invalid_event", "Events are JSON in text frames; this frame is binary.")
    data = _load(frame, "event")
    event_id = data["event_id"][:512] if isinstance(data.get("event_id"), str) else None
    kind = data.get("type")
    if not isinstance(kind, str):
        raise ProtocolError("invalid_event", "The event needs a 'type' string.", "type", event_id)
    if kind not in _EVENTS:
        raise ProtocolError("unknown_event", f"Unknown event type {kind[:100]!r}.", "type", event_id)
    with explained(event_id=event_id):
        return _EVENTS[kind].model_validate(data)


def _load(text: str, what: str) -> Json:
    if len(text) > MAX_EVENT_BYTES:
        raise ProtocolError(f"{what}_too_large", f"The {what} is too large: the limit is {MAX_EVENT_BYTES} bytes.")
    if len(text) > MAX_VALUES and text.count(",") + text.count("[") + text.count("{") > MAX_VALUES:
        raise ProtocolError(f"{what}_too_large", f"The {what} is too large: the limit is {MAX_VALUES} values.")
    try:
        data = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise ProtocolError("invalid_json", f"The {what} is not valid JSON: {error}.") from error
    if not isinstance(data, dict):
        raise ProtocolError(f"invalid_{what}", f"The {what} must be a JSON object.")
    return data


@contextmanager
def explained(*within: str, event_id: str | None = None) -> Iterator[None]:
    """Turn a failed validation into an error that names the first wrong field."""
    try:
        yield
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        # Pydantic adds the member of a union to the path, which the client never wrote.
        path = [str(part)[:100] for part in (*within, *first["loc"])]
        param = ".".join(part for part in path if not _UNION_MEMBER.fullmatch(part))
        code = "missing_required_parameter" if first["type"] == "missing" else "invalid_value"
        reason = first["msg"].removeprefix("Value error, ")[:300]
        raise ProtocolError(code, f"Invalid {param}: {reason}.", param, event_id) from error


_UNION_MEMBER = re.compile(
    r"(server|semantic)_vad|message|function_call(_output)?|item_reference|constrained-int|literal\[.*\]"
)
