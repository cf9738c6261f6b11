"""Reads the frames of a streamed chat completion: pieces of text with any thought between tags, and whole calls."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel, JsonValue, ValidationError
from pydantic_core import from_json

from mindpace.core.thoughts import CLOSE, OPEN
from mindpace.core.tools import Offer, ToolCall
from mindpace.errors import BackendError
from mindpace.formulation.call_check import misfit
from mindpace.formulation.markup import OPEN_CALL

ROOM = 8192  # Tokens in one stream. It ends there, whatever the server's own limit.


class _Function(BaseModel):
    name: str | None = None
    arguments: str | None = None


class _CallPart(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function = _Function()


class _Delta(BaseModel):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_CallPart] | None = None


class _Choice(BaseModel):
    delta: _Delta = _Delta()
    finish_reason: str | None = None


class _Frame(BaseModel):
    choices: list[_Choice] | None = None
    error: JsonValue = None


@dataclass(frozen=True)
class End:
    calls: list[ToolCall]
    cut_short: bool
    call_tokens: int


class Stream:
    def __init__(self, offer: Offer, *, may_call: bool = True) -> None:
        """The calls of one that may not call are dropped unread."""
        self.ended = self.reasoning_field = False
        self.tokens = 0
        """Servers send one in each frame, as a rule."""
        self._offer = offer
        self._may_call = may_call
        self._reasoning = False
        self._content = self._held = ""
        self._calls: dict[tuple[int, str], ToolCall] = {}  # By index and id.
        self._ids: dict[int, str] = {}  # The latest at each index.
        self._call_tokens = 0

    @property
    def overran(self) -> bool:
        return self.tokens >= ROOM

    def read(self, data: str) -> Iterator[str | End]:
        """A fault comes after the end of the thought, where the writer may have no more use for the stream."""
        try:
            frame = _Frame.model_validate_json(data)
        except ValidationError as error:
            raise BackendError("sent something other than a chat completion") from error
        if frame.error:
            raise BackendError(f"failed: {reason(data)}")
        if not frame.choices:
            return
        delta, finish = frame.choices[0].delta, frame.choices[0].finish_reason
        yield from self._thought(delta)
        for part in delta.tool_calls or ():
            self._add(part)
        self.tokens += bool(delta.content or delta.reasoning or delta.reasoning_content or delta.tool_calls)
        if text := self._text(delta.content or "", last=bool(finish) or self.overran):
            yield text
        if finish or self.overran:
            yield self._end(finish or "length")

    def _thought(self, delta: _Delta) -> list[str]:
        pieces = []
        thought = (delta.reasoning or delta.reasoning_content or "").replace(CLOSE, "")
        if thought.strip() and not self._reasoning:  # A blank thought is none.
            self._reasoning = self.reasoning_field = True
            pieces.append(OPEN)
        if thought and self._reasoning:
            pieces.append(thought)
        if self._reasoning and (delta.content or delta.tool_calls):
            self._reasoning = False
            pieces.append(CLOSE)
        return pieces

    def _text(self, piece: str, *, last: bool) -> str:
        """Markup for a call must not be spoken, so what may be the start of it waits."""
        self._content += piece
        text, self._held = self._held + piece, ""
        after_thought = self._content.rpartition(CLOSE)[2]
        if not self._offer.tools or OPEN in after_thought:
            return text
        if OPEN_CALL in after_thought:
            raise BackendError(f"left a {OPEN_CALL} in the reply's text: it needs a tool-call parser for this model")
        start = text.rfind("<")
        if start >= 0 and not last and OPEN_CALL.startswith(text[start:]):
            text, self._held = text[:start], text[start:]
        return text

    def _add(self, part: _CallPart) -> None:
        """Some servers give no index, or the same to all. A name with a new id then starts the next call."""
        index, more = part.index or 0, part.function
        if index not in self._ids or (part.id and (more.name or (index, part.id) in self._calls)):
            self._ids[index] = part.id or ""
        key = index, self._ids[index]
        call = self._calls.get(key, ToolCall("", ""))
        self._calls[key] = ToolCall(call.name or more.name or "", call.arguments + (more.arguments or ""))
        self._call_tokens += 1

    def _end(self, finish: str) -> End:
        if finish in ("error", "abort"):
            raise BackendError(f"gave up on the reply: its finish_reason is {finish!r}")
        cut_short = finish in ("length", "content_filter")
        keys = sorted(self._calls, key=lambda key: key[0]) if self._may_call else []
        whole = [self._calls[key] for key in keys[: -1 if cut_short else None]]
        calls = list(dict.fromkeys(map(self._checked, whole)))  # Said twice, an action still happens once.
        if self._may_call and self._offer.required and not calls and not cut_short:
            raise BackendError("called no tool, though one is required: does its chat template know tools?")
        self.ended = True
        return End(calls, cut_short, self._call_tokens)

    def _checked(self, call: ToolCall) -> ToolCall:
        tools = {tool.name: tool for tool in self._offer.allowed}
        if call.name not in tools:
            raise BackendError(f"called {call.name!r}, which was not offered")
        try:
            arguments = from_json(call.arguments or "{}")
            spelled = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        except ValueError as error:
            raise BackendError(f"called {call.name!r} with arguments that are not JSON") from error
        if fault := misfit(tools[call.name], arguments):
            raise BackendError(f"called {call.name!r} with arguments that do not fit its schema: {fault}")
        return ToolCall(call.name, spelled)


def reason(text: str) -> str:
    """The message in a server's error, wherever its kind of server puts it."""
    try:
        found = from_json(text)
    except ValueError:
        return text
    for key in ("error", "detail", "message"):
        if isinstance(found, dict) and key in found:
            found = found[key]
    return str(found)
