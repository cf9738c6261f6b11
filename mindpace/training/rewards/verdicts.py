"""Finds a verdict in what a judge wrote. Anything that could be read in two ways is None."""

import re
from collections.abc import Iterable
from itertools import count

from mindpace.core.thoughts import ThoughtFilter

TOP_GRADE = 10
PREFERENCES = {"first": 1.0, "tie": 0.5, "second": 0.0}

_END = r"(?:$|[.!]$|[.!]\s)"


def unused_label(texts: Iterable[str]) -> str:
    """A word to mark the verdict that none of the texts holds, so that a judge that quotes them gives no verdict."""
    judged = _plain("\n".join(f"{text}\n{ThoughtFilter().feed(text)}" for text in texts))  # Also as it would come out.
    labels = (f"Verdict{number if number > 1 else ''}" for number in count(1))
    return next(label for label in labels if label.casefold() not in judged)


def after_label(label: str, written: str) -> str:
    """The line that follows the label's last use, in lower case and without Markdown's emphasis."""
    _, found, rest = _plain(written).rpartition(f"{label.casefold()}:")
    return rest.strip().partition("\n")[0].strip() if found else ""


def read_grade(verdict: str) -> float | None:
    """A number from 0 to 10, as in "7", "7.5" or "7/10"."""
    found = re.match(rf"(\d\d?(?:\.\d+)?)(?: ?(?:/|out of) ?{TOP_GRADE})?{_END}", verdict)
    return float(found[1]) if found and float(found[1]) <= TOP_GRADE else None


def read_preference(verdict: str) -> float | None:
    """The first reply's share of the win."""
    found = re.match(rf"(?:the )?({'|'.join(PREFERENCES)})(?: reply)?(?: is better)?{_END}", verdict)
    return PREFERENCES[found[1]] if found else None


def _plain(text: str) -> str:
    return re.sub(r'[*_`"\\]', "", text).casefold()
