"""What passes from stage to stage: a row, and all that has been written about it. Files are read a line at a time."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

from mindpace.errors import MindpaceError
from mindpace.training.evaluation.questions import asked
from mindpace.training.evaluation.scoring import Reply, is_right
from mindpace.training.listening.puzzles import Puzzle
from mindpace.training.rows import (
    Faults,
    Row,
    Strict,
    Turn,
    check_audio,
    json_object,
    locate,
    numbered_lines,
    validated,
)

Preparing = Literal["describe", "right", "harder", "wrong", "continue"]
Trace = Literal["short", "wrong", "refined", "corrected"]

REMEMBERED = 1024  # Audio files that are known to decode. The rows about one are mostly neighbours.


class Item(Strict):
    version: Literal[1] = 1
    row: Row
    """Its last message is the short right trace, and `rejected` the wrong one."""
    description: str = ""
    refined: Turn | None = None
    corrected: Turn | None = None
    puzzle: Puzzle | None = None
    """Of a harder question that was written from known truth."""
    done: tuple[Preparing, ...] = ()

    @property
    def traces(self) -> dict[Trace, Turn]:
        found: dict[Trace, Turn | None] = {
            "short": self.row.messages[-1],
            "wrong": self.row.rejected,
            "refined": self.refined,
            "corrected": self.corrected,
        }
        return {name: turn for name, turn in found.items() if turn and (turn.thought or "").strip()}

    @property
    def question(self) -> str:
        """What is typed, or if nothing is, what is said."""
        turns = asked(self.row)
        return "\n".join(turn.content for turn in [turn for turn in turns if not turn.audio] or turns)

    def needs(self, stage: Preparing) -> bool:
        return self.row.split != "test" and stage not in self.done

    def changed(self, **fields: object) -> "Item":
        return self.model_copy(update=fields)


def answered(row: Row, reply: Turn) -> Row:
    """With this reply, in place of any that it has."""
    kept = row.messages[:-1] if row.messages[-1].role == "assistant" else row.messages
    return row.model_copy(update={"messages": (*kept, reply)})


def read_items(files: Iterable[Path]) -> Iterator[Item]:
    """From checked rows, or from what a stage wrote, which may be of any size."""
    with Faults() as faults:
        for file in files:
            with file.open(encoding="utf-8-sig", errors="replace") as lines:
                for number, line in enumerate(lines, 1):
                    with faults.at(f"{file}:{number}"):
                        if line.strip():
                            yield _parse(file, number, line)


def check_items(files: Iterable[Path], check: Callable[[Item], None], *, any_size: bool = False) -> int:
    """Their number. Decodes all their audio, and lists the faults with file and line."""
    count, decoded = 0, lru_cache(REMEMBERED)(partial(check_audio, "audio"))
    with Faults() as faults:
        for file in files:
            with faults.at():
                for number, line in numbered_lines(file, any_size=any_size):
                    with faults.at(f"{file}:{number}"):
                        item = _parse(file, number, line)
                        for audio in filter(None, (turn.audio for turn in item.row.messages)):
                            decoded(audio)
                        _check_question(item)
                        check(item)
                        count += 1
    return count


def line_of(item: Item, folder: Path) -> str:
    """For a file in that folder. Audio within the run's folder, which is the one above, moves with it."""
    folder = _normal(folder)

    def portable(audio: Path) -> Path:
        return Path(os.path.relpath(audio, folder)) if audio.is_relative_to(folder.parent) else audio

    fields = item.changed(row=_moved(item.row, portable)).model_dump(mode="json", exclude_defaults=True)
    return json.dumps({"version": item.version} | fields, ensure_ascii=False) + "\n"


def _parse(file: Path, number: int, line: str) -> Item:
    fields = json_object(line)
    item = validated(Item, fields) if "row" in fields else Item(row=validated(Row, fields))
    row = _moved(item.row, lambda audio: _normal(locate(file.parent, audio)))
    return item.changed(row=row.model_copy(update={"id": row.id or f"{file.stem}-{number}"}))


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _moved(row: Row, move: Callable[[Path], Path]) -> Row:
    turns = (turn.model_copy(update={"audio": turn.audio and move(turn.audio)}) for turn in row.messages)
    return row.model_copy(update={"messages": tuple(turns)})


def _check_question(item: Item) -> None:
    row, turns = item.row, asked(item.row)
    if row.tools or any(turn.role != "user" for turn in turns) or not any(turn.audio for turn in turns):
        raise MindpaceError("a row must ask one question about audio, with no tools and no earlier replies")
    if row.answer is None or (row.choices and not set(row.answers) <= set(row.choices)):
        raise MindpaceError("answer: it is missing, or is not among the choices")
    for name, turn in item.traces.items() if row.split != "test" else ():
        if is_right(row, Reply(turn.content)) == (name == "wrong"):
            raise MindpaceError(f"the reply of the {name} trace {'gives' if name == 'wrong' else 'lacks'} the answer")
