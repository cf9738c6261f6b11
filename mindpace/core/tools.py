"""The functions that a client offers, and the model's calls to them."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

MAX_TOOLS = 128
MAX_TOOLS_CHARACTERS = 64_000
MAX_NESTING = 32
MAX_REACH = 600  # The grammar compiler recurses through references, and a thousand levels overflow its stack.

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]


class Tool(BaseModel):
    model_config = ConfigDict(extra="ignore", frozen=True)

    type: Literal["function"] = "function"
    name: ToolName
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    """A JSON Schema."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, tool: object) -> object:
        return {key: value for key, value in tool.items() if value is not None} if isinstance(tool, dict) else tool

    @field_validator("parameters")
    @classmethod
    def _describes_an_object(cls, schema: dict[str, Any]) -> dict[str, Any]:
        if schema.get("type", "object") != "object":
            raise ValueError('its type must be "object"')
        if (nesting := _nesting(schema)) > MAX_NESTING:
            raise ValueError(f"a schema may be nested at most {MAX_NESTING} deep")
        if json.dumps(schema).count('"$ref":') * nesting > MAX_REACH:
            raise ValueError(f"a schema's references times its depth may be at most {MAX_REACH}")
        return schema


def _nesting(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_nesting, value), default=0) if isinstance(value, list) else 0


def _distinct_and_small(tools: list[Tool]) -> list[Tool]:
    names = [tool.name for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two tools are named {twice!r}")
    if sum(len(tool.model_dump_json()) for tool in tools) > MAX_TOOLS_CHARACTERS:
        raise ValueError(f"the tools may take at most {MAX_TOOLS_CHARACTERS} characters of JSON")
    return tools


Tools = Annotated[list[Tool], Field(max_length=MAX_TOOLS), AfterValidator(_distinct_and_small)]


@dataclass(frozen=True)
class Offer:
    """The tools for one reply."""

    tools: tuple[Tool, ...] = ()
    required: tuple[str, ...] = ()
    """If there are any, the reply is a call to a tool with one of these names."""

    @property
    def allowed(self) -> tuple[Tool, ...]:
        """Those that the reply may call."""
        return tuple(tool for tool in self.tools if tool.name in self.required or not self.required)


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """A JSON object."""
    id: str = ""
