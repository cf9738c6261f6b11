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
    return "\n".join([instructions, HOW_TO_CALL, *map(_signature, tools)]).strip()


def _signature(tool: Tool) -> str:
    # A definition is spelt out where it is first used, and named after that. So one that refers to itself ends.
    unspelt = _part(tool.parameters, "definitions", dict) | _part(tool.parameters, "$defs", dict)

    def fields(schema: dict[str, Any]) -> str:
        return ", ".join(
            f"{name}{'' if name in _part(schema, 'required', list) else '?'}: {kind(field)}"
            for name, field in _part(schema, "properties", dict).items()
        )

    def kind(schema: Any) -> str:
        match schema:
            case {"$ref": str(path)}:
                name = path.rpartition("/")[2]
                spelt = kind(unspelt.pop(name)) if name in unspelt else name
            case {"anyOf": list(options)} | {"oneOf": list(options)}:
                spelt = "|".join(kind(option) for option in options if option != {"type": "null"})
            case {"enum": list(values)}:
                spelt = "|".join(value if isinstance(value, str) else _json(value) for value in values)
            case {"const": value}:
                spelt = _json(value)
            case {"items": items}:
                spelt = f"{kind(items)}[]"
            case {"properties": dict()}:
                spelt = f"{{{fields(schema)}}}"
            case {"type": str() | list() as types}:
                spelt = types if isinstance(types, str) else "|".join(str(name) for name in types if name != "null")
            case _:
                spelt = "any"
        described = isinstance(schema, dict) and schema.get("description")
        return f'{spelt} "{described}"' if described else spelt

    return f"{tool.name}({fields(tool.parameters)}) {tool.description}".strip()


def _part(schema: dict[str, Any], keyword: str, kind: type) -> Any:
    """One of the wrong type counts as empty. Refusing a schema is the grammar's job, and it overlooks some faults."""
    return schema[keyword] if isinstance(schema.get(keyword), kind) else kind()


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
