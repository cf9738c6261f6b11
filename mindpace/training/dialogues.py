"""Turns rows into lessons, with the prompts that serving builds, and lessons into packs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from mindpace.core.conversation import Message
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.markup import Lead, call_tokens, with_tools
from mindpace.formulation.prompt import Prompt, Prompter
from mindpace.runtime.config import INSTRUCTIONS
from mindpace.training.packing import Lesson, Tree
from mindpace.training.rows import Row, Turn


@dataclass
class Pack:
    """What goes through the model in one pass."""

    rows: list[Row] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)


def instructions_of(row: Row) -> str:
    return with_tools(INSTRUCTIONS if row.instructions is None else row.instructions, row.tools)


def prompt_for(chat: ChatFormat, capacity: int, row: Row, before: Sequence[Message]) -> Prompt:
    return Prompter(chat, capacity, capacity).build(instructions_of(row), before)


def replies(chat: ChatFormat, capacity: int, row: Row) -> Iterator[tuple[Prompt, Turn]]:
    """Each of the assistant's turns, with its prompt."""
    for index, turn in enumerate(row.dialogue):
        if turn.role == "assistant":
            yield prompt_for(chat, capacity, row, [earlier.as_message() for earlier in row.dialogue[:index]]), turn


def reply_tokens(chat: ChatFormat, turn: Turn) -> list[int]:
    """An assistant's whole turn. One that is only a thought stops after it, and so teaches only how to think."""
    thought = [] if turn.thought is None else Lead(turn.thought, finished=True).tokens(chat)
    call = call_tokens(chat, turn.call.as_tool_call()) if turn.call else []
    reply = [*chat.encode(turn.content.strip()), *call]
    return [*thought, *reply, chat.end_of_reply] if reply else thought


def packs(rows: Sequence[Row], teach: Callable[[Row], list[Lesson]], tokens: int) -> list[Pack]:
    """Rows of one task with the same instructions and tools share packs of about so many tokens."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.task, instructions_of(row) if row.tools else ""].append(row)
    made = []
    for group in groups.values():
        pack, tree = Pack(), Tree()
        for row in sorted(group, key=instructions_of):
            lessons = teach(row)
            pack.rows.append(row)
            pack.lessons += lessons
            for lesson in lessons:
                tree.teach(lesson)
            if len(tree.tokens) >= tokens * (2 if row.tools else 1):  # A list of tools is too long to repeat lightly.
                made.append(pack)
                pack, tree = Pack(), Tree()
        made.append(pack)
    return [pack for pack in made if pack.lessons]
