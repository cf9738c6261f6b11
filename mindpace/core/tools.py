"""The functions that a client offers, and the model's calls to them."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class Tool(BaseModel):
    model_config = ConfigDict(extra="ignore", frozen=True)

    type: Literal["function"] = "function"
    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    """A JSON Schema."""


@dataclass(frozen=True)
class Offer:
    """The tools for one reply."""

    tools: tuple[Tool, ...] = ()
    required: tuple[str, ...] = ()
    """If there are any, the reply is a call to a tool with one of these names."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """A JSON object."""
    id: str = ""
