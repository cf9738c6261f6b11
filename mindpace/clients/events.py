"""The server events that a client acts on, as typed values."""

import base64
from dataclasses import dataclass, field
from typing import Any

from mindpace.audio import Samples
from mindpace.audio.formats import WireFormat

Json = dict[str, Any]


@dataclass(frozen=True)
class Timing:
    """A server's own account of a turn's latency. mindpace gives one; the protocol does not ask for it."""

    first_packet_ms: float
    stages_ms: dict[str, float]


@dataclass(frozen=True)
class Event:
    """Any server event. Those without a class of their own are read through `raw`."""

    raw: Json = field(default_factory=dict, kw_only=True, repr=False, compare=False)


@dataclass(frozen=True)
class SessionChanged(Event):
    session: Json


@dataclass(frozen=True)
class SpeechStarted(Event):
    """The caller has begun to speak, so playback should stop."""


@dataclass(frozen=True)
class TurnCommitted(Event):
    """The caller's turn is over."""


@dataclass(frozen=True)
class CallerTranscript(Event):
    item_id: str
    text: str


@dataclass(frozen=True)
class ReplyStarted(Event):
    response_id: str


@dataclass(frozen=True)
class ReplyAudio(Event):
    response_id: str
    item_id: str
    samples: Samples = field(repr=False)
    timing: Timing | None = None


@dataclass(frozen=True)
class ReplyText(Event):
    """The next piece of a written reply, or of a spoken reply's transcript."""

    response_id: str
    text: str


@dataclass(frozen=True)
class ReplyThought(Event):
    """The next piece of the reasoning, and when it was written: in ms after the caller's turn, as `first_packet_ms`."""

    response_id: str
    text: str
    at_ms: float


@dataclass(frozen=True)
class FunctionCall(Event):
    """A whole call, with its arguments in JSON. `ReplyDone` lists a reply's calls again, to be answered together."""

    response_id: str
    call_id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class ReplyDone(Event):
    response_id: str
    status: str
    reason: str = ""
    timing: Timing | None = None
    calls: tuple[FunctionCall, ...] = ()


@dataclass(frozen=True)
class ServerError(Event):
    message: str
    code: str = ""


def parse_event(raw: Json, output_format: WireFormat) -> Event:
    """Ids that a server leaves out become empty strings, since not every server sends every required field."""
    response_id, item_id = raw.get("response_id", ""), raw.get("item_id", "")
    match raw["type"]:
        case "session.created" | "session.updated":
            return SessionChanged(raw["session"], raw=raw)
        case "input_audio_buffer.speech_started":
            return SpeechStarted(raw=raw)
        case "input_audio_buffer.committed":
            return TurnCommitted(raw=raw)
        case "conversation.item.input_audio_transcription.completed":
            return CallerTranscript(item_id, raw["transcript"] or "", raw=raw)
        case "response.created":
            return ReplyStarted(raw["response"].get("id", ""), raw=raw)
        case "response.output_audio.delta":
            samples = output_format.decode(base64.b64decode(raw["delta"]))
            return ReplyAudio(response_id, item_id, samples, _timing(raw), raw=raw)
        case "response.output_audio_transcript.delta" | "response.output_text.delta":
            return ReplyText(response_id, raw["delta"], raw=raw)
        case "mindpace.thought.delta":
            return ReplyThought(response_id, raw["delta"], raw["at_ms"], raw=raw)
        case "response.output_item.done" if calls := _whole_calls(response_id, [raw.get("item") or {}], raw):
            return calls[0]
        case "response.done":
            response = raw["response"]
            details = response.get("status_details") or {}
            error = details.get("error") or {}
            reason = details.get("reason") or error.get("message") or error.get("code") or error.get("type") or ""
            response_id, status = response.get("id", ""), response.get("status", "completed")
            calls = _whole_calls(response_id, response.get("output") or [], raw)
            return ReplyDone(response_id, status, reason, _timing(raw), calls, raw=raw)
        case "error":
            error = raw["error"]
            return ServerError(error["message"], error.get("code") or error.get("type") or "", raw=raw)
    return Event(raw=raw)


def _whole_calls(response_id: str, items: list[Json], raw: Json) -> tuple[FunctionCall, ...]:
    return tuple(
        FunctionCall(response_id, item["call_id"], item["name"], item["arguments"], raw=raw)
        for item in items
        if item.get("type") == "function_call" and item.get("status") != "incomplete"
    )


def _timing(raw: Json) -> Timing | None:
    extras = raw.get("mindpace") or {}
    if extras.get("first_packet_ms") is None:
        return None
    stages = {stage: float(ms) for stage, ms in (extras.get("stages_ms") or {}).items() if ms is not None}
    return Timing(float(extras["first_packet_ms"]), stages)
