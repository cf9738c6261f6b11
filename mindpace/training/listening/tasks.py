"""The tasks and their texts. A new task is an entry here, its questions in texts.toml, and its effect in scenes.py."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from mindpace.training.rows import Row, Split

# Each task's answers, and the reply that gives each. Replies start alike, so that their form is soon learnt.
TASKS = {
    "pace": {"fast": "It sounds fast.", "slow": "It sounds slow."},
    "pitch": {"high": "It sounds high.", "low": "It sounds low."},
    "noise": {"noisy": "It sounds noisy.", "clean": "It sounds clean."},
    "speakers": {"one": "It sounds like one speaker.", "two": "It sounds like two speakers."},
}
REASONS = {
    "fast": "The syllables come in quick succession.",
    "slow": "The syllables are drawn out.",
    "high": "The pitch stays high.",
    "low": "The pitch stays low.",
    "noisy": "There is a hiss or rumble behind the voice.",
    "clean": "It is quiet behind the voice.",
    "one": "The timbre and pitch stay the same.",
    "two": "The timbre and pitch change between sentences.",
}


def reasoned(row: Row) -> Row:
    """With a thought that is written from its answer."""
    reply = row.messages[-1].model_copy(update={"thought": REASONS[row.answers[0]]})
    return row.model_copy(update={"messages": (*row.messages[:-1], reply)})


def texts(task: str | None, split: Split) -> list[str]:
    """A task's questions, or for None, remarks about nothing in particular. No text is in two splits."""
    written = _texts()["questions"][task] if task else _texts()["remarks"]
    return [text for index, text in enumerate(written) if _split_of(index) == split]


def _split_of(index: int) -> Split:
    return "test" if index % 5 == 4 else "validation" if index % 10 == 2 else "train"


@cache
def _texts() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("texts.toml").read_text(encoding="utf-8"))
