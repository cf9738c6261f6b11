"""The built-in rows: word problems, tool dialogues and ordinary conversation."""

import json
import re
from collections.abc import Sequence
from itertools import cycle, islice
from random import Random
from typing import Any, TypeVar

from mindpace.core.conversation import NO_RESULT
from mindpace.core.tools import Tool
from mindpace.training.pace import problems
from mindpace.training.pace.wordings import as_transcribed, lines_of
from mindpace.training.rows import Call, Row, Turn

T = TypeVar("T")

HELD_OUT = 25  # One in so many templates, tools and dialogues.
FULL_REPLY = 8  # Words.
# The shares of turns that are not the first of their call.
FOLLOWS, PROBLEM_FOLLOWS, AFTER_TALK = 0.45, 0.2, 0.1
# Clients bring their own instructions. None stands for the server's.
INSTRUCTIONS = (
    *[None] * 6,
    "",
    "You are a helpful assistant.",
    "You are a friendly voice agent. Keep your answers short.",
    "You take calls for a small company. Be polite, and use your tools when they help.",
)
CANNOT = re.compile(r"\bI (?:can't|cannot|don't have|have no|am not able|'m not able)")


def build(problem_count: int, toolsets: int, conversations: int, random: Random, *, held_out: bool) -> list[Row]:
    templates = _share(problems.templates(), held_out)
    tools = [json.loads(line) for line in _share(lines_of("tools"), held_out)]
    dialogues = written_dialogues(held_out=held_out)
    # With tools at hand, "I can't do that" may be the wrong answer.
    plain = [row for row in dialogues if len(row.messages) == 2 and not CANNOT.search(row.messages[1].content)]
    drawn = word_problems(problem_count, random, held_out=held_out)
    # History holds no thoughts, so the model must learn to think after replies that seem to have needed none.
    drawn = [_after(random.choice(plain), row) if random.random() < AFTER_TALK else row for row in drawn]
    rows = _take(dialogues, conversations, random)
    rows += [_within(row, random.choice(INSTRUCTIONS)) for row in _chained(drawn, PROBLEM_FOLLOWS, random)]
    for first in _take(tools, toolsets, random):
        at = tools.index(first)
        alike = tools[max(0, at - 3) : at + 4]  # Neighbours are hard to tell apart.
        others = [random.choice(random.choice([alike, tools])) for _ in range(random.randint(1, 4))]
        offered = list({tool["name"]: tool for tool in (*others, first)}.values())
        asked = [_call(tool, random) for tool in (*offered, *random.choices(offered, k=max(1, 4 - len(offered))))]
        asked.append(problems.draw(random.choice(templates), random) if random.random() < 0.1 else random.choice(plain))
        asked.append(_exchange(random.choice(offered)["remark"]))
        if first["vague"] and random.random() < 0.3:
            asked.append(_clarified(first))
        elif _is_full(near := _exchange(first["near"])):
            asked.append(near)
        distinct = list({row.messages[0].content: row for row in random.sample(asked, len(asked))}.values())
        shared = {"tools": tuple(map(_tool, random.sample(offered, len(offered)))), "task": "tools"}
        instructions = random.choice(INSTRUCTIONS)
        rows += [_within(row, instructions).model_copy(update=shared) for row in _chained(distinct, FOLLOWS, random)]
    return rows


def sample(problem_count: int, toolsets: int, conversations: int, random: Random) -> list[Row]:
    """A few held-out rows of each kind that such a mix has."""
    return build(min(problem_count, 8), min(toolsets, 3), min(conversations, 10), random, held_out=True)


def word_problems(count: int, random: Random, *, held_out: bool) -> list[Row]:
    return [problems.draw(each, random) for each in _take(_share(problems.templates(), held_out), count, random)]


def written_dialogues(*, held_out: bool) -> list[Row]:
    return list(filter(_is_full, map(_conversation, _share(lines_of("conversation"), held_out))))


def _share(source: Sequence[T], held_out: bool) -> list[T]:
    return [each for index, each in enumerate(source) if (index % HELD_OUT == 0) == held_out]


def _chained(rows: Sequence[Row], share: float, random: Random) -> list[Row]:
    """This share of the rows go on from the one before, as later turns of one call."""
    chains: list[Row] = []
    for row in rows:
        chains.append(_after(chains.pop(), row) if chains and random.random() < share else row)
    return chains


def _after(earlier: Row, row: Row) -> Row:
    waiting = (Turn(role="tool", content=NO_RESULT),) if earlier.messages[-1].call else ()
    return row.model_copy(update={"messages": (*earlier.messages, *waiting, *row.messages)})


def _is_full(row: Row) -> bool:
    """A small model recalls a fact best after it has restated the question, so curt replies are not taught."""
    return len(row.messages) > 2 or len(row.messages[-1].content.split()) >= FULL_REPLY


def _take(source: Sequence[T], count: int, random: Random) -> list[T]:
    return list(islice(cycle(random.sample(source, len(source))), count))


def _within(row: Row, instructions: str | None) -> Row:
    system = () if instructions is None else (Turn(role="system", content=instructions),)
    return row.model_copy(update={"messages": (*system, *row.messages)})


def _conversation(line: str) -> Row:
    instructions, _, turns = line[1:].partition("] ") if line.startswith("[") else (None, "", line)
    return _within(_exchange(turns.split(" | ")), instructions)


def _exchange(texts: Sequence[str]) -> Row:
    turns = (Turn(role="assistant" if index % 2 else "user", content=text) for index, text in enumerate(texts))
    return Row(task="conversation", messages=tuple(turns))


def _call(tool: dict[str, Any], random: Random) -> Row:
    """A request and its call. The first request's result is known, so its dialogue may go on to the reply."""
    request, arguments = chosen = random.choice(tool["calls"])
    verbatim = " ".join(str(value) for value in arguments.values() if isinstance(value, str | list))
    turns = [
        Turn(role="user", content=as_transcribed(request, random, keep=verbatim)),
        Turn(role="assistant", call=Call(name=tool["name"], arguments=arguments)),
    ]
    if chosen is tool["calls"][0] and random.random() < 0.6:
        turns += [Turn(role="tool", content=tool["result"][0]), Turn(role="assistant", content=tool["result"][1])]
    return Row(messages=tuple(turns))


def _clarified(tool: dict[str, Any]) -> Row:
    """A request that lacks a value, and the question about it. Some go on to the answer and the call."""
    asked, arguments = _exchange(tool["vague"][:3]), tool["vague"][3:]
    calls = (Turn(role="assistant", call=Call(name=tool["name"], arguments=each)) for each in arguments)
    return Row(messages=(*asked.messages, *calls))


def _tool(tool: dict[str, Any]) -> Tool:
    """In the texts, `name?` is optional, and its value is a list of choices, or a type and perhaps a description."""
    properties: dict[str, dict[str, Any]] = {}
    for name, written in tool["parameters"].items():
        if isinstance(written, list):
            properties[name.rstrip("?")] = {"type": "string", "enum": written}
            continue
        kind, _, description = written.partition(": ")
        schema = {"type": "array", "items": {"type": kind[:-2]}} if kind.endswith("[]") else {"type": kind}
        properties[name.rstrip("?")] = schema | ({"description": description} if description else {})
    required = [name for name in tool["parameters"] if not name.endswith("?")]
    parameters = {"type": "object", "properties": properties, "required": required}
    return Tool(name=tool["name"], description=tool["description"], parameters=parameters)
