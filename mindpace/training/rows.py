"""The data format: JSON Lines, one dialogue to a row. docs/data.md describes it."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from mindpace import atomic
from mindpace.audio.files import read_audio
from mindpace.core.clock import RATE
from mindpace.core.conversation import Frame, Message, Role
from mindpace.core.tools import Tool, ToolCall
from mindpace.errors import MindpaceError

VERSION = 1
LONGEST_LINE = 2**20  # Characters.
LARGEST_FILE = 2**30
LARGEST_AUDIO = 2**26
MOST_FAULTS = 50

Split = Literal["train", "validation", "test"]
Answer = Annotated[str, Field(pattern=r"\S")]
Fields = TypeVar("Fields", bound=BaseModel)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: object) -> object:
        """Tables are exported with every column in every row."""
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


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
        call = self.call.as_tool_call() if self.call else None
        return Message("", self.role, self.content, frames=frames, call=call)


class Row(Strict):
    version: Literal[1] = 1
    id: str = ""
    task: str = ""
    split: Split | None = None
    speaker: str = ""
    tools: tuple[Tool, ...] = ()
    messages: tuple[Turn, ...] = Field(min_length=1)
    rejected: Turn | None = None
    """A worse reply than the last message."""
    answer: Answer | None = None
    accepted: tuple[Answer, ...] = ()
    """Other answers that are as right."""
    choices: tuple[Answer, ...] = ()
    rubric: str = ""
    """What a judge is to compare replies by."""

    @property
    def answers(self) -> tuple[str, ...]:
        return () if self.answer is None else (self.answer, *self.accepted)

    @property
    def has_sound(self) -> bool:
        return any(turn.audio for turn in self.messages if turn.role == "user")

    @property
    def instructions(self) -> str | None:
        return self.messages[0].content if self.messages[0].role == "system" else None

    @property
    def dialogue(self) -> tuple[Turn, ...]:
        return self.messages[self.instructions is not None :]


class _Fault(MindpaceError):
    """What is wrong with a row, for `read_rows` to say where."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}" if field else reason)


class _Enough(Exception):
    """Passes every `Faults.at`, and ends the reading."""


class Faults:
    """Collects what is wrong with some files. Leaving the block raises it all as one error, with a line for each."""

    def __init__(self) -> None:
        self._found: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._found and kind in (None, _Enough):
            ending = [f"the check stopped after {MOST_FAULTS} faults"] if kind else []
            raise MindpaceError("\n".join([*self._found, *ending])) from None

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """A `MindpaceError` ends only this block. Without a place, it must name its own."""
        try:
            yield
        except MindpaceError as fault:
            self._found.append(f"{place}: {fault}" if place else str(fault))
            if len(self._found) == MOST_FAULTS:
                raise _Enough from fault


def read_rows(path: Path, check: Callable[[Row], None] = lambda row: None) -> list[Row]:
    """The checked rows of a file, or of a folder's .jsonl files. Their audio paths are absolute.

    `check` is for what only one use of them needs. Its `MindpaceError` gets the file and line.
    """
    rows = []
    decoded: set[Path] = set()
    with Faults() as faults:
        for file in files_at(path):
            ids: dict[str, int] = {}
            with faults.at():
                for number, line in numbered_lines(file):
                    with faults.at(f"{file}:{number}"):
                        row = _with_audio(_parse(line), partial(locate, file.parent))
                        if row.id and ids.setdefault(row.id, number) != number:
                            raise _Fault("id", f"line {ids[row.id]} has the same one")
                        _check_order(row)
                        _check_calls(row)
                        _check_answers(row)
                        for field, turn in _turns(row):
                            if turn.audio and turn.audio not in decoded:
                                check_audio(f"{field}.audio", turn.audio)
                                decoded.add(turn.audio)
                        check(row)
                        rows.append(row)
    if not rows:
        raise MindpaceError(f"{path} holds no rows" + (" in .jsonl files" if path.is_dir() else ""))
    return rows


def divided(rows: Sequence[Row], most: int) -> tuple[list[Row], list[Row]]:
    """For training, and at most so many for validation. If none is marked for that, every tenth serves."""
    train, validation = ([row for row in rows if (row.split or "train") == split] for split in ("train", "validation"))
    if not validation:
        spared = range(9, min(len(train), 10 * most), 10)
        train, validation = [row for at, row in enumerate(train) if at not in spared], [train[at] for at in spared]
    if not train:
        raise MindpaceError("there are no rows for training")
    return train, validation[:most]


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """A relative audio path is taken to start at the file's folder. An absolute one inside it is made so."""
    folder = path.parent.absolute()

    def portable(audio: Path) -> Path:
        return audio.relative_to(folder) if audio.is_relative_to(folder) else audio

    fields = (_with_audio(row, portable).model_dump(mode="json", exclude_defaults=True) for row in rows)
    lines = (json.dumps({"version": VERSION} | each, ensure_ascii=False) for each in fields)
    atomic.write(path, "".join(f"{line}\n" for line in lines).encode())


def files_at(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112  Unlike Path's, it does not raise for a name that is too long.
        return [path]
    return sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == ".jsonl")


def numbered_lines(file: Path, *, any_size: bool = False) -> Iterator[tuple[int, str]]:
    try:
        if file.stat().st_size > LARGEST_FILE and not any_size:
            raise MindpaceError(f"{file} is larger than {LARGEST_FILE >> 20} MiB")
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as text:
            for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
                if re.search("[\0\udc80-\udcff]", line):
                    raise MindpaceError(f"{file}:{number}: not UTF-8 text; save the file as UTF-8")
                if len(line) > LONGEST_LINE:
                    raise MindpaceError(f"{file}:{number}: the line is longer than {LONGEST_LINE} characters")
                if line.strip():
                    yield number, line
    except OSError as error:
        raise MindpaceError(f"cannot read {file}: {error.strerror}") from error


def json_object(line: str) -> dict[str, Any]:
    try:
        fields = from_json(line.rstrip(), allow_inf_nan=False)
    except ValueError as error:
        raise _Fault("", f"not one JSON object on one line: {str(error).replace('line 1 ', '')}") from error
    if not isinstance(fields, dict):
        raise _Fault("", "not one JSON object on one line")
    return fields


def validated(kind: type[Fields], fields: object) -> Fields:
    """Its error names the field."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        # A misspelt field is also a missing one, and the spelling is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]).lstrip(".")
        reason = "no such field" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        raise _Fault(field if field.isprintable() else repr(field), reason) from error


def _parse(line: str) -> Row:
    fields = json_object(line)
    # Before the rest, since a newer row may have fields that would be reported as mistakes.
    if isinstance(version := fields.get("version"), int) and version > VERSION:
        raise _Fault("version", f"the row has format {version}, and this mindpace reads {VERSION}: upgrade mindpace")
    return validated(Row, fields)


def _turns(row: Row) -> Iterator[tuple[str, Turn]]:
    yield from ((f"messages[{index}]", turn) for index, turn in enumerate(row.messages))
    if row.rejected:
        yield "rejected", row.rejected


def _check_order(row: Row) -> None:
    for index, (before, turn) in enumerate(zip((None, *row.messages), row.messages, strict=False)):
        field, called = f"messages[{index}].role", bool(before and before.call)
        if turn.role == "system" and before:
            raise _Fault(field, "only the first message may be the system's")
        if (turn.role == "tool") != called:
            raise _Fault(field, "a call is followed by its tool's result" if called else "no call comes before it")
        if turn.role == "assistant" and before and before.role == "assistant":
            raise _Fault(field, "the assistant speaks twice in a row")
    if not any(turn.role == "user" for turn in row.messages):
        raise _Fault("messages", "none is the user's")
    if row.rejected and not row.rejected.role == row.messages[-1].role == "assistant":
        raise _Fault("rejected", "it and the last message must both be the assistant's")


def _check_calls(row: Row) -> None:
    """A rejected call may be wrong in any way."""
    validators = {}
    for index, tool in enumerate(row.tools):
        if tool.name in validators:
            raise _Fault(f"tools[{index}].name", f"two tools are named {tool.name!r}")
        try:
            validators[tool.name] = _validator(json.dumps(tool.parameters))
        except SchemaError as error:
            raise _Fault(f"tools[{index}].parameters", f"not a JSON Schema: {error.message[:200]}") from error
    for index, call in enumerate(turn.call for turn in row.messages):
        if call is None:
            continue
        field = f"messages[{index}].call"
        if call.name not in validators:
            raise _Fault(f"{field}.name", f"{call.name!r} is not among the row's tools")
        try:
            misfit = best_match(validators[call.name].iter_errors(call.arguments))
        except (Unresolvable, RecursionError) as error:
            raise _Fault(field, "its tool's schema has a $ref that leads outside it, or in a circle") from error
        if misfit:
            raise _Fault(f"{field}.arguments{misfit.json_path[1:]}", misfit.message[:200])


@lru_cache(maxsize=4096)  # Checking a schema takes a millisecond, and rows repeat their tools.
def _validator(schema: str) -> Draft202012Validator:
    Draft202012Validator.check_schema(json.loads(schema))
    return Draft202012Validator(json.loads(schema), registry=Registry())  # An empty registry fetches nothing.


def _check_answers(row: Row) -> None:
    if row.accepted and row.answer is None:
        raise _Fault("accepted", "it goes with an answer")
    if row.choices and (stray := next((each for each in row.answers if each not in row.choices), None)):
        raise _Fault("answer" if stray == row.answer else "accepted", f"{stray!r} is not among the choices")


def check_audio(field: str, audio: Path) -> None:
    if not os.path.isfile(audio):  # noqa: PTH113  As above.
        raise _Fault(field, f"there is no file {str(audio)!r}")
    if audio.stat().st_size > LARGEST_AUDIO:
        raise _Fault(field, f"{audio} is larger than {LARGEST_AUDIO >> 20} MiB")
    try:
        read_audio(audio, RATE)
    except MindpaceError as error:
        raise _Fault(field, str(error)) from error


def locate(folder: Path, audio: Path) -> Path:
    return (folder / str(audio).replace("\\", "/")).absolute()


def _with_audio(row: Row, moved: Callable[[Path], Path]) -> Row:
    def changed(turn: Turn) -> Turn:
        return turn.model_copy(update={"audio": moved(turn.audio)}) if turn.audio else turn

    turns = {"messages": tuple(map(changed, row.messages)), "rejected": row.rejected and changed(row.rejected)}
    return row.model_copy(update=turns)
