"""How thoughts, tools and calls are written for the model, alike in training and serving."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mindpace.core.thoughts import CLOSE, OPEN
from mindpace.core.tools import Tool, ToolCall
from mindpace.formulation.chat import ChatFormat

CUT = "..."  # The last line of a thought that is still going on.
OPEN_CALL, CLOSE_CALL = "<tool_call>", "</tool_call>"
HOW_TO_CALL = f'To use a tool, reply with {OPEN_CALL}{{"name": ..., "arguments": ...}}{CLOSE_CALL}. Tools:'


@dataclass(frozen=True)
class Lead:
    """The start of a reply, for the speaker to go on from."""

    thought: str
    finished: bool
    said: str = ""

    @property
    def lines(self) -> str:
        return "".join(f"{part}\n" for part in (self.thought.strip(), "" if self.finished else CUT) if part)

    @property
    def text(self) -> str:
        return f"{OPEN}\n{self.lines}{CLOSE}\n{self.said}"

    def tokens(self, chat: ChatFormat) -> list[int]:
        return [
            *chat.markup(f"{OPEN}\n"),
            *chat.encode(self.lines),
            *chat.markup(f"{CLOSE}\n"),
            *chat.encode(self.said),
        ]


def call_tokens(chat: ChatFormat, call: ToolCall) -> list[int]:
    body = f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}'
    return [*chat.markup(f"{OPEN_CALL}\n"), *chat.encode(body), *chat.markup(f"\n{CLOSE_CALL}")]


def with_tools(instructions: str, tools: Sequence[Tool]) -> str:
    """Tools are listed as signatures, which take a third of the tokens of their schemas."""
    if not tools:
        return instructions
    lines = (f"{tool.name}({_fields(tool.parameters)}) {tool.description}".strip() for tool in tools)
    return "\n".join([instructions, HOW_TO_CALL, *lines]).strip()


def _fields(schema: dict[str, Any]) -> str:
    if "properties" not in schema or "$defs" in schema:
        return "" if set(schema) <= {"type", "additionalProperties", "required"} else _json(schema)
    return ", ".join(
        f"{name}{'' if name in schema.get('required', ()) else '?'}: {_kind(field)}"
        for name, field in schema["properties"].items()
    )


def _kind(schema: dict[str, Any] | bool) -> str:
    match schema:
        case {"enum": values}:
            kind = "|".join(value if isinstance(value, str) else _json(value) for value in values)
        case {"type": "array", "items": items}:
            kind = f"{_kind(items)}[]"
        case {"type": "object", "properties": _}:
            kind = f"{{{_fields(schema)}}}"
        case {"type": str(name)}:
            kind = name
        case _:
            return _json(schema)
    return f'{kind} "{schema["description"]}"' if isinstance(schema, dict) and "description" in schema else kind


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
