"""Finds the parts of what a teacher wrote, and mends small faults. No model and no I/O."""

import re
from collections.abc import Sequence

from mindpace.clients.terminal import printable
from mindpace.training.retrying import Dropped

MENDED_MENTIONS = 2  # A trace with more reasons from the text, and not from the sound.

_TAG = re.compile(r"<\s*/?\s*(?:think|thought|answer|reply|continuation)\s*>|```\w*", re.IGNORECASE)
_MENTION = re.compile(
    r"\b(?:(?:audio|dense|semantic|acoustic|temporal|given|provided) )*(?:description|caption|spectrogram)s?\b"
    r"(?P<verb> (?:says|states|mentions|notes|lists|reports)\b)?",
    re.IGNORECASE,
)
_TOLD = re.compile(r"\b(?:given|provided|reference|expected) answer\b|\bground truth\b", re.IGNORECASE)


def sections(written: str, labels: Sequence[str]) -> list[str]:
    """The text after each label, which starts a line. What comes before the first label's last use is a draft."""
    text = re.sub(rf"<\s*({'|'.join(labels)})\s*>(?!\s*\w+:)", r"\n\1:", written, flags=re.IGNORECASE)
    label = re.compile(rf"^[ \t*#_-]*({'|'.join(labels)})[ *_]*:[*_]*", re.IGNORECASE | re.MULTILINE)
    _, *pieces = label.split(_TAG.sub("\n", text))
    found = [(name.casefold(), _tidied(body)) for name, body in zip(pieces[::2], pieces[1::2], strict=True)]
    wanted = [name.casefold() for name in labels]
    last = found[max((at for at, (name, _) in enumerate(found) if name == wanted[0]), default=0) :]
    if sorted(name for name, body in last if body) != sorted(wanted) or len(last) != len(wanted):
        raise Dropped("format", written)
    return [dict(last)[name] for name in wanted]


def says_yes(verdict: str) -> bool:
    return bool(re.match(r"\W*yes\b(?!\s*(?:or|/|\|)\s*no\b)", verdict, re.IGNORECASE))


def by_ear(thought: str, question: str) -> str:
    """The model in training has only the sound, so its traces must not lean on what the teacher was shown."""
    if _TOLD.search(thought):
        raise Dropped("mentions being told the answer", thought)
    if _MENTION.search(question):  # As in "Which description fits?"
        return thought
    mended, mentions = _MENTION.subn(lambda found: "recording reveals" if found["verb"] else "recording", thought)
    if mentions > MENDED_MENTIONS:
        raise Dropped("leans on the description", thought)
    return mended


def continued(start: str, cue: str, continuation: str) -> str:
    """What follows `start`, beginning with the cue, whether or not the teacher repeated either."""
    rest = continuation.removeprefix(_tidied(start)).lstrip()
    rest = re.sub(rf"^{re.escape(cue)}(?:[,.!:…—\n]+|$)\s*", "", rest, flags=re.IGNORECASE)
    if not rest:
        raise Dropped("format", continuation)
    return f"{cue}. {rest[0].upper()}{rest[1:]}"


def _tidied(text: str) -> str:
    return "\n".join(filter(None, (printable(line).lstrip("> ") for line in text.splitlines())))
