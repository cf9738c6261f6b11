"""Reads the frames of a streamed chat completion: pieces of text with any thought between tags, and whole calls."""

import json
from dataclasses import dataclass

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from pydantic import BaseModel, JsonValue, ValidationError
from pydantic_core import from_json
from referencing import Registry

from mindpace.core.thoughts import CLOSE, OPEN
from mindpace.core.tools import Offer, ToolCall
from mindpace.errors import BackendError

ROOM = 8192  # Tokens in one stream. It ends there, whatever the server's own limit.


class _Function(BaseModel):
    name: str | None = None
    arguments: str | None = None


class _CallPart(BaseModel):
    index: int = 0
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
    def __init__(self, offer: Offer) -> None:
        self.ended = self.reasoning_field = False
        self.tokens = 0
        """Servers send one in each frame, as a rule."""
        self._offer = offer
        self._reasoning = False
        self._calls: dict[int, ToolCall] = {}
        self._call_tokens = 0

    @property
    def overran(self) -> bool:
        return self.tokens >= ROOM

    def read(self, data: str) -> list[str | End]:
        try:
            frame = _Frame.model_validate_json(data)
        except ValidationError as error:
            raise BackendError("sent something other than a chat completion") from error
        if frame.error:
            raise BackendError(f"failed: {reason(data)}")
        if not frame.choices:
            return []
        delta, finish = frame.choices[0].delta, frame.choices[0].finish_reason
        pieces: list[str | End] = [*self._pieces(delta)]
        for part in delta.tool_calls or ():
            call, more = self._calls.get(part.index, ToolCall("", "")), part.function
            self._calls[part.index] = ToolCall(call.name or more.name or "", call.arguments + (more.arguments or ""))
            self._call_tokens += 1
        self.tokens += bool(delta.content or delta.reasoning or delta.reasoning_content or delta.tool_calls)
        if finish or self.overran:
            pieces.append(self._end(finish or "length"))
        return pieces

    def _pieces(self, delta: _Delta) -> list[str]:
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
        return [*pieces, delta.content] if delta.content else pieces

    def _end(self, finish: str) -> End:
        if finish in ("error", "abort"):
            raise BackendError(f"gave up on the reply: its finish_reason is {finish!r}")
        cut_short = finish in ("length", "content_filter")
        whole = [self._calls[index] for index in sorted(self._calls)][: -1 if cut_short else None]
        calls = list(dict.fromkeys(map(self._checked, whole)))  # Said twice, an action still happens once.
        if self._offer.required and not calls and not cut_short:
            raise BackendError("called no tool, though one is required: does its chat template know tools?")
        self.ended = True
        return End(calls, cut_short, self._call_tokens)

    def _checked(self, call: ToolCall) -> ToolCall:
        schemas = {tool.name: tool.parameters for tool in self._offer.tools}
        if call.name not in (self._offer.required or schemas):
            raise BackendError(f"called {call.name!r}, which was not offered")
        try:
            arguments = from_json(call.arguments or "{}")
            spelled = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        except ValueError as error:
            raise BackendError(f"called {call.name!r} with arguments that are not JSON") from error
        schema = schemas[call.name] | {"type": "object"}
        # With a registry of its own, the validator fetches no reference from the network.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        if fault := next(validator.iter_errors(arguments), None):
            raise BackendError(f"called {call.name!r} with arguments that do not fit its schema: {fault.message}")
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
