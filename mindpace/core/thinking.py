"""Paces a reply's two decodes: the thinker, which reasons, and the speaker, which answers from the thought so far."""

import re
from typing import Literal

from mindpace.core.numbers import numbers

Mode = Literal["off", "speak-first", "think-first", "full"]

# Seconds of speech that are written and not yet played.
DRY = 0.3  # Below this, the speaker has each pass to itself.
LOW = 0.6  # Below this, it starts on the next segment without the rest of the thought.

_STEP_END = re.compile(r"\n|[.?!](?= )")
_OPEN_NUMBER = re.compile(r"\S*(?:\d[.,:]?|[$£€])$")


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


def supported(segment: str, known: set[float], *, whole: bool) -> str | None:
    """What may be said of a segment from an unfinished thought; None if it states a number that is only a guess.

    A number at the end waits, unless the segment is `whole`, since it may have more digits.
    """
    settled = segment if whole else _OPEN_NUMBER.sub("", segment)
    return settled if known.issuperset(numbers(settled)) else None
