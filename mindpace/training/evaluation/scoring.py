"""Judges a reply by its row. No model and no I/O; docs/eval.md states the rules."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from mindpace.core.numbers import numbers
from mindpace.core.tools import ToolCall
from mindpace.measures import as_spoken
from mindpace.training.evaluation.questions import asked
from mindpace.training.rows import Call, Row

ARTICLES = {"a", "an", "the"}

_SENTENCE_BREAK = re.compile(r"""[.?!]["'”’)*]*\s+(?=[^a-z\s])|\n""")
_EQUALS = re.compile(r"=|\bequals\b")
_POSSESSIVE = re.compile(r"['’]s\b")
_NUMERAL = re.compile(r"\s*-?\d[\d,]*(\.\d+)?\s*")


@dataclass(frozen=True)
class Reply:
    text: str = ""
    thought: str = ""
    calls: tuple[ToolCall, ...] = ()
    cut_short: bool = False
    failure: str | None = None


@dataclass(frozen=True)
class Stated:
    """The number that a reply gives as its answer, and the index of its first character."""

    value: float
    start: int


def is_right(row: Row, reply: Reply) -> bool | None:
    """None for a row that says nothing about what is right."""
    call = row.messages[-1].call
    if not (call or row.answers or row.tools):
        return None
    if reply.failure:
        return False
    if call:
        return len(reply.calls) == 1 and _same_call(reply.calls[0], call)
    if reply.calls or not reply.text.strip():
        return False
    if not row.answers:
        return True
    if row.choices:
        return chosen(row.choices, reply.text) in row.answers
    if expected := expected_numbers(row):
        stated = None if reply.cut_short else stated_number(row, reply.text)
        return stated is not None and any(math.isclose(stated.value, each) for each in expected)
    return any(_words(answer) in _words(reply.text) for answer in row.answers)


def calls_needlessly(row: Row, reply: Reply) -> bool | None:
    """None unless tools are on offer and none is needed."""
    return bool(reply.calls) if row.tools and not row.messages[-1].call else None


def expected_numbers(row: Row) -> list[float]:
    """Empty unless every answer is a number in digits."""
    numeric = not row.choices and all(map(_NUMERAL.fullmatch, row.answers))
    return [float(answer.replace(",", "")) for answer in row.answers if numeric]


def stated_number(row: Row, text: str) -> Stated | None:
    """The last number of the last sentence, after any "equals", that does not merely repeat the question.

    Only one is ever taken, so a list of numbers is worth no more than one guess.
    """
    start, end = sentences(text)[-1]
    start = max((sign.end() for sign in _EQUALS.finditer(text, start, end)), default=start)
    expected = expected_numbers(row)

    def read(part: str) -> list[float]:
        # A lone "one" is mostly a pronoun, but not where it is the answer and nothing else is stated.
        return [number for number in numbers(part) if number not in given] or (
            [1.0] if 1 in expected and re.search(r"\bone\b", part, re.IGNORECASE) else []
        )

    given = set(numbers("\n".join(turn.content for turn in asked(row))))
    if given.intersection(expected) or not read(text[start:end]):
        given = set()
    if not (found := read(text[start:end])):
        return None
    words = [start + word.start() for word in re.finditer(r"\S+", text[start:end])]
    return Stated(found[-1], next(word for word in reversed(words) if read(text[word:end])[-1:] == found[-1:]))


def sentences(text: str) -> list[tuple[int, int]]:
    """Where each starts and ends. There is always one."""
    edges = [0, *(found.end() for found in _SENTENCE_BREAK.finditer(text)), len(text)]
    return [span for span in pairwise(edges) if re.search(r"\w", text[slice(*span)])] or [(0, 0)]


def chosen(choices: Sequence[str], text: str) -> str | None:
    """The choice in the last sentence that names any, unless it names several."""
    for start, end in reversed(sentences(text)):
        words, named = _words(text[start:end]), []
        for choice in sorted(choices, key=len, reverse=True):  # "Dark red" does not also name "red".
            if _words(choice) in words:
                named.append(choice)
                words = words.replace(_words(choice), " | ")
        if named:
            return named[0] if len(named) == 1 else None
    return None


def _words(text: str) -> str:
    """Padded, so that `in` finds only whole words."""
    return f" {as_spoken(_POSSESSIVE.sub('', text))} "


def _same_call(made: ToolCall, expected: Call) -> bool:
    try:
        return made.name == expected.name and _plain(json.loads(made.arguments)) == _plain(expected.arguments)
    except ValueError:  # A remote model may write anything.
        return False


def _plain(value: object) -> object:
    match value:
        case str():
            words = value.casefold().split()
            return " ".join([word for word in words if word not in ARTICLES] or words)
        case bool():
            return (value,)  # Otherwise true would equal 1.
        case list():
            return [_plain(each) for each in value]
        case dict():
            return {key: _plain(each) for key, each in value.items()}
    return value
