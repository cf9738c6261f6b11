"""How a phrase is spoken, and the tags with which a reply asks for it."""

import re
from dataclasses import dataclass, fields

from mindpace.errors import MindpaceError

LIMITS = {"pace": (0.25, 2.0), "pitch": (-6.0, 6.0), "liveliness": (0.0, 2.0)}


@dataclass(frozen=True)
class Controls:
    pace: float = 1.0
    """Times the speaker's own rate."""
    pitch: float = 0.0
    """Semitones above the speaker's own."""
    liveliness: float = 1.0
    """Times the swing of pitch and energy about their means."""

    def __post_init__(self) -> None:
        for field in fields(self):
            low, high = LIMITS[field.name]
            if not low <= (value := getattr(self, field.name)) <= high:
                raise MindpaceError(f"{field.name} must be from {low:g} to {high:g}, not {value:g}")

    def styled(self, style: "Controls") -> "Controls":
        """A style on top of these, as far as the limits allow."""
        both = self.pace * style.pace, self.pitch + style.pitch, self.liveliness * style.liveliness
        return Controls(*(min(max(value, low), high) for value, (low, high) in zip(both, LIMITS.values(), strict=True)))


NEUTRAL = Controls()
STYLES = {
    "neutral": NEUTRAL,
    "calm": Controls(pace=0.9, pitch=-1, liveliness=0.7),
    "bright": Controls(pace=1.05, pitch=2, liveliness=1.3),
    "urgent": Controls(pace=1.2, pitch=1, liveliness=1.1),
}

# Models that are asked for one kind of bracket often write the other, and close what they opened.
_TAGS = {
    f"{left}{closing}{name}{right}": NEUTRAL if closing else style
    for name, style in STYLES.items()
    for left, right in ("[]", "<>")
    for closing in ("", "/")
}
_TAG_STARTS = {tag[:length] for tag in _TAGS for length in range(1, len(tag))}


class TagReader:
    """Takes the style tags out of streamed text. It advances a character at a time, so cuts cannot affect it."""

    def __init__(self) -> None:
        self._held = ""  # may be the start of a tag
        self._after_tag = False
        self._in_word = False  # the last character passed on was no space

    def feed(self, text: str) -> list[str | Controls]:
        """The text that is certainly no part of a tag, with each tag's style in its place."""
        pieces: list[str | Controls] = []
        for char in text:
            candidate = (self._held + char).lower()
            if candidate in _TAGS:
                pieces.append(_TAGS[candidate])
                self._held, self._after_tag = "", True
            elif candidate in _TAG_STARTS:
                self._held += char
            elif char in _TAG_STARTS:
                pieces += self._release()
                self._held = char
            else:
                self._held += char
                pieces += self._release()
        return pieces

    def close(self) -> list[str | Controls]:
        """What looked like the start of a tag but never became one."""
        return self._release()

    def _release(self) -> list[str | Controls]:
        """Exactly one space stays between the words on either side of a tag."""
        text, self._held = self._held, ""
        if self._after_tag and not self._in_word:
            text = text.lstrip(" ")
        elif self._after_tag and re.match(r"\w", text):
            text = f" {text}"
        if not text:
            return []
        self._after_tag, self._in_word = False, not text[-1].isspace()
        return [text]


def without_tags(text: str) -> str:
    reader = TagReader()
    return "".join(piece for piece in reader.feed(text) + reader.close() if isinstance(piece, str))
