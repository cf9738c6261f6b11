"""An asyncio client for any server that speaks the OpenAI Realtime protocol."""

import asyncio
import base64
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Literal, Self, get_args
from urllib.parse import urlsplit

from websockets.asyncio import client as websocket
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from mindpace.audio import Samples
from mindpace.audio.formats import Encoding, WireFormat
from mindpace.clients.events import (
    Event,
    FunctionCall,
    Json,
    ReplyAudio,
    ReplyDone,
    ReplyStarted,
    ServerError,
    SessionChanged,
    parse_event,
)
from mindpace.clients.functions import Function, as_output
from mindpace.clients.terminal import printable
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError

SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")
ANSWER_SECONDS = 15.0
LARGEST_EVENT_BYTES = 32 * 2**20
G711_RATE = 8_000
BUSY = "conversation_already_has_active_response"
FOR_RESULTS = "reply_to_results"  # The id of the request that `answer` sends, by which its refusal is known.

Eagerness = Literal["low", "medium", "high"]


class CallFailed(MindpaceError):
    """The call could not be placed, or the server ended it."""


class Call:
    """One conversation. Send with its methods, and read the server's events with `async for`."""

    def __init__(self, socket: websocket.ClientConnection) -> None:
        self.session: Json = {}
        self.open_response: str | None = None
        self._socket = socket
        self._unread: deque[Event] = deque()
        self._truncated: set[str] = set()
        self._functions: dict[str, Function] = {}
        self._results_wait = False

    @property
    def replying(self) -> bool:
        """Whether, by the events read so far, a reply has started and is not done."""
        return self.open_response is not None

    @property
    def input_format(self) -> WireFormat:
        return self._named_format("input") or WireFormat()

    @property
    def output_format(self) -> WireFormat:
        return self._named_format("output") or WireFormat()

    async def configure(
        self,
        *,
        instructions: str | None = None,
        manual_turns: bool = False,
        eagerness: Eagerness | None = None,
        tools: Sequence[Callable[..., object] | Json] | None = None,
        think: Mode | None = None,
        thoughts: bool | None = None,
    ) -> None:
        """Ask for transcripts of the caller, and for whatever else is given. `think` and `thoughts` need mindpace.

        A tool is a Python function, or else the protocol's description of one.
        """
        listening: Json = {"transcription": {"model": "whisper-1"}}
        if manual_turns:
            listening["turn_detection"] = None
        elif eagerness:
            listening["turn_detection"] = {"type": "semantic_vad", "eagerness": eagerness}
        session: Json = {"audio": {"input": listening}}
        if instructions is not None:
            session["instructions"] = instructions
        if extras := {name: value for name, value in (("think", think), ("thoughts", thoughts)) if value is not None}:
            session["mindpace"] = extras
        functions = [Function(tool) for tool in tools or () if callable(tool)]
        if tools is not None:
            described = [{"type": "function", **tool} for tool in tools if not callable(tool)]
            session["tools"] = [*(function.tool for function in functions), *described]
        await self.update_session(session)
        self._functions |= {function.name: function for function in functions}  # A call to an old one may be unread.

    async def update_session(self, session: Json) -> None:
        """Change settings and wait for the server's consent. While another task reads events, use `send` instead."""
        await self.send({"type": "session.update", "session": {"type": "realtime", **session}})
        await self._await_session()

    async def send_audio(self, samples: Samples) -> None:
        """Add audio, at `input_format.rate`, to the caller's turn."""
        wire = self.input_format
        for start in range(0, len(samples), wire.rate):  # Servers limit the size of one event.
            audio = base64.b64encode(wire.encode(samples[start : start + wire.rate])).decode()
            await self.send({"type": "input_audio_buffer.append", "audio": audio})

    async def send_text(self, text: str) -> None:
        """Add a typed turn. Follow it with `create_response`."""
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        await self.send({"type": "conversation.item.create", "item": item})

    async def commit(self) -> None:
        """End a spoken turn by hand. Follow it with `create_response`."""
        await self.send({"type": "input_audio_buffer.commit"})

    async def create_response(self, **options: object) -> None:
        """Ask for a reply. Options are the protocol's, such as `instructions` or `output_modalities`."""
        await self.send({"type": "response.create", **({"response": options} if options else {})})

    async def send_result(self, call_id: str, result: object) -> None:
        """Answer a function call with text, or anything that JSON can hold. Follow it with `create_response`."""
        item = {"type": "function_call_output", "call_id": call_id, "output": as_output(result)}
        await self.send({"type": "conversation.item.create", "item": item})

    async def answer(self, calls: Sequence[FunctionCall]) -> None:
        """Run the Python functions that a reply called, in order, and ask for the reply to their results.

        If another reply has started meanwhile, it is asked for when that one's `ReplyDone` is read.
        """
        if unknown := [call.name for call in calls if call.name not in self._functions]:
            raise MindpaceError(f"{unknown[0]!r} was not offered as a Python function; answer it with send_result")
        for call in calls:
            await self.send_result(call.call_id, await self._functions[call.name].run(call.arguments))
        await self._reply_to_results()

    async def cancel_response(self) -> None:
        await self.send({"type": "response.cancel"})

    async def truncate(self, item_id: str, heard_samples: int) -> None:
        """Say how much of a reply was heard. Audio of that reply that is still on its way is no longer `ReplyAudio`."""
        if item_id:
            self._truncated.add(item_id)
        heard_ms = heard_samples * 1000 // self.output_format.rate
        await self.send(
            {"type": "conversation.item.truncate", "item_id": item_id, "content_index": 0, "audio_end_ms": heard_ms}
        )

    async def send(self, event: Json) -> None:
        """Send any client event."""
        try:
            await self._socket.send(json.dumps(event))
        except ConnectionClosed as closed:
            raise _ended(closed) from closed

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        return self._unread.popleft() if self._unread else await self._receive()

    async def _reply_to_results(self) -> None:
        self._results_wait = False
        await self.send({"type": "response.create", "event_id": FOR_RESULTS})

    async def _begin(self) -> None:
        await self._await_session()
        # A server that names no format may not be using the protocol's default, so ask for it.
        default = {"format": {"type": WireFormat().encoding, "rate": WireFormat().rate}}
        if unnamed := {side: default for side in ("input", "output") if self._named_format(side) is None}:
            await self.update_session({"audio": unnamed})

    async def _await_session(self) -> None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                while not isinstance(event := await self._receive(), SessionChanged):
                    if isinstance(event, ServerError):
                        raise CallFailed(f"the server refused the session: {printable(event.message)}")
                    self._unread.append(event)
        except TimeoutError:
            raise CallFailed(f"the server did not confirm the session within {ANSWER_SECONDS:g} s") from None

    async def _receive(self) -> Event:
        try:
            message = await self._socket.recv()
        except ConnectionClosed as closed:
            raise _ended(closed) from closed
        try:
            event = parse_event(json.loads(message), self.output_format)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise CallFailed(f"the server sent something that is not a Realtime event: {message[:80]!r}") from error
        match event:
            case SessionChanged(session):
                self.session = session
            case ReplyStarted(response_id):
                self.open_response = response_id
            case ReplyDone(response_id, status, calls=calls) if response_id == self.open_response:
                self.open_response = None
                if calls or status == "cancelled":  # The reply to these calls, or to the next turn, reads them too.
                    self._results_wait = False
            case ServerError(code=code) if code == BUSY and event.raw["error"].get("event_id") == FOR_RESULTS:
                self._results_wait = True
                event = Event(raw=event.raw)
            case ReplyAudio(item_id=item_id) if item_id in self._truncated:
                return Event(raw=event.raw)
        if self._results_wait and not self.replying:
            with suppress(CallFailed):  # This event is still given, and the next read tells of the end.
                await self._reply_to_results()
        return event

    def _named_format(self, side: str) -> WireFormat | None:
        named = ((self.session.get("audio") or {}).get(side) or {}).get("format")
        if not named:
            return None
        encoding = named.get("type", "audio/pcm")
        if encoding not in get_args(Encoding):
            raise CallFailed(f"the server's {side} audio is in an unknown format: {encoding!r}")
        return WireFormat(encoding, (named.get("rate") or WireFormat().rate) if encoding == "audio/pcm" else G711_RATE)


@asynccontextmanager
async def connect(url: str, api_key: str | None = None) -> AsyncIterator[Call]:
    """Place a call, and hang up on leaving the block. Faults of the connection raise `CallFailed`."""
    address = realtime_url(url)
    try:
        socket = await websocket.connect(
            address,
            additional_headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
            compression=None,  # Audio hardly compresses, and trying costs time on both ends.
            proxy=None if LOOPBACK.fullmatch(urlsplit(address).hostname or "") else True,
            max_size=LARGEST_EVENT_BYTES,
            open_timeout=ANSWER_SECONDS,
            close_timeout=1,
        )
    except InvalidStatus as error:
        status = error.response.status_code
        hint = "; check the API key" if status in (401, 403) else ""
        for seconds in filter(str.isdecimal, error.response.headers.get_all("Retry-After")):
            hint = f"; try again in {seconds} s"
        raise CallFailed(f"{address} refused the call with HTTP {status}{hint}") from error
    except (OSError, ValueError, WebSocketException) as error:
        raise CallFailed(f"cannot reach {address}: {printable(str(error))}") from error
    try:
        call = Call(socket)
        await call._begin()
        yield call
    finally:
        await socket.close()


def realtime_url(url: str) -> str:
    """The WebSocket address of a server, from its home page, its `/v1` base or the address itself."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise MindpaceError(f"{url!r} is not a server address; give one like http://127.0.0.1:8000")
    path = parts.path.rstrip("/")
    if not path.endswith("/realtime"):
        path = path.removesuffix("/v1") + "/v1/realtime"
    return parts._replace(scheme=SCHEMES[parts.scheme], path=path, fragment="").geturl()


def _ended(closed: ConnectionClosed) -> CallFailed:
    return CallFailed(f"the server ended the call: {printable(str(closed.rcvd or 'the connection was lost'))}")
