"""Paces a reply's two decodes: the thinker, which reasons, and the speaker, which answers from the thought so far."""

import re
from collections.abc import Sequence
from typing import Literal

from mindpace.core.numbers import numbers

Mode = Literal["off", "speak-first", "think-first", "full"]

# Seconds of speech that are written and not yet played.
DRY = 0.3  # Below this, the speaker has each pass to itself.
LOW = 0.6  # Below this, it starts on the next segment without the rest of the thought.

RECENT = 3  # Messages.

_STEP_END = re.compile(r"\n|[.?!](?= )")


def whole_steps(thought: str) -> str:
    """A thought under way, up to the end of its last line or sentence."""
    return thought[: max((end.end() for end in _STEP_END.finditer(thought)), default=0)].strip()


def speaks_early(mode: Mode, steps: str, last: str | None, buffered: float) -> bool:
    """Whether to start a segment from an unfinished thought. `last` is the thought that the last segment had."""
    if mode == "full":
        return False
    if last is None:
        return mode == "speak-first" or bool(steps)
    return steps != last and buffered < LOW


def known_numbers(messages: Sequence[str], steps: str) -> set[float]:
    """Those that may be spoken from an unfinished thought."""
    return set(numbers("\n".join([*messages[-RECENT:], steps])))


def supported(reply: str, known: set[float], *, whole: bool) -> str | None:
    """What may be said of a reply from an unfinished thought; None if it states a number that is only a guess.

    Unless the segment is `whole`, its last word waits, and so do number words before it: the number may go on.
    """
    words = re.findall(r"\S*\s|\S+", reply)
    while not whole and words and (not words[-1][-1].isspace() or _is_number_word(words[-1].strip())):
        words.pop()
    settled = "".join(words)
    return settled if known.issuperset(numbers(settled)) else None


def _is_number_word(word: str) -> bool:
    return word[-1:].isalpha() and (word.lower() == "one" or bool(numbers(word)))
