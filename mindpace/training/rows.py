"""The data format: JSON Lines, one dialogue to a row. docs/data.md describes it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mindpace import atomic
from mindpace.core.conversation import Frame, Message, Role
from mindpace.core.tools import Tool, ToolCall
from mindpace.errors import MindpaceError


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Call(Strict):
    name: str
    arguments: dict[str, Any] = {}

    def as_tool_call(self) -> ToolCall:
        return ToolCall(self.name, json.dumps(self.arguments, ensure_ascii=False))


class Turn(Strict):
    role: Role
    content: str = ""
    audio: Path | None = None
    thought: str | None = None
    meanwhile: tuple[str, ...] = ()
    """Sentences that may follow the first of `content` while the thought is still going on."""
    call: Call | None = None
    ratings: dict[str, float] = {}

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.role != "assistant" and (self.thought is not None or self.meanwhile or self.call):
            raise ValueError("only the assistant has thought, meanwhile or call")
        if self.role != "system" and not (self.content.strip() or self.audio or self.thought or self.call):
            raise ValueError("the message is empty")
        return self

    def as_message(self, frames: tuple[Frame, ...] = ()) -> Message:
        return Message("", self.role, self.content, frames=frames, call=self.call and self.call.as_tool_call())


class Row(Strict):
    version: Literal[1] = 1
    id: str = ""
    task: str = ""
    split: Literal["train", "validation", "test"] | None = None
    speaker: str = ""
    tools: tuple[Tool, ...] = ()
    messages: tuple[Turn, ...] = Field(min_length=1)
    rejected: Turn | None = None
    """A worse reply than the last message."""
    answer: str | None = None
    choices: tuple[str, ...] = ()

    @property
    def instructions(self) -> str | None:
        return self.messages[0].content if self.messages[0].role == "system" else None

    @property
    def dialogue(self) -> tuple[Turn, ...]:
        return self.messages[self.instructions is not None :]


def read_rows(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        try:
            if line.strip():
                rows.append(Row.model_validate_json(line))
        except ValidationError as error:
            raise MindpaceError(f"{path}:{number}: {error.errors()[0]['msg']}") from error
    return rows


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    lines = ({"version": row.version} | row.model_dump(mode="json", exclude_defaults=True) for row in rows)
    atomic.write(path, "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode())
