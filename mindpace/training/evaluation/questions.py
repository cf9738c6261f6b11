"""Finds the rows to ask: a set that comes with mindpace, or the user's own."""

from pathlib import Path

from mindpace.errors import MindpaceError
from mindpace.training.rows import Row, Split, Turn, read_rows

SETS = {name: Path(__file__).with_name("sets") / f"{name}.jsonl" for name in ("problems", "tools", "conversation")}


def read_questions(data: str, split: Split = "test") -> list[Row]:
    """The rows of that split, and those that name none. Each has an id and a task."""
    if data not in SETS and Path(data).name == data and not Path(data).suffix and not Path(data).exists():
        raise MindpaceError(f"{data!r} is no file, no folder and none of the built-in sets: {', '.join(SETS)}")
    rows = [
        row.model_copy(update={"id": row.id or f"row-{number}", "task": row.task or "other"})
        for number, row in enumerate(read_rows(SETS.get(data, Path(data))), 1)
        if row.split in (None, split)
    ]
    if not rows:
        raise MindpaceError(f"{data} has no rows in the split {split!r}")
    return rows


def reference_of(row: Row) -> str:
    """A right reply: the row's own, or else its answer. Empty if it has neither."""
    last = row.messages[-1]
    return (last.content.strip() if last.role == "assistant" else "") or row.answer or ""


def asked(row: Row) -> tuple[Turn, ...]:
    """The dialogue that the model gets. A last message of the assistant's is a reference, and is held back."""
    return row.dialogue[:-1] if row.dialogue[-1].role == "assistant" else row.dialogue
