"""Removes a model's reasoning from its streamed reply."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
_TAG = re.compile(f"{_OPEN}|{_CLOSE}")


class ThoughtFilter:
    """Drops `<think>...</think>`, an unclosed block and a stray closing tag, wherever the pieces are cut."""

    def __init__(self) -> None:
        self._thinking = False
        self._held = ""  # may be the start of a tag

    def feed(self, text: str) -> str:
        """The text that is certainly no part of a thought."""
        text = self._held + text
        kept, start = [], 0
        for tag in _TAG.finditer(text):
            if not self._thinking:
                kept.append(text[start : tag.start()])
            self._thinking, start = tag[0] == _OPEN, tag.end()
        end = text.rfind("<", start)
        if end < 0 or not (_OPEN.startswith(text[end:]) or _CLOSE.startswith(text[end:])):
            end = len(text)
        if not self._thinking:
            kept.append(text[start:end])
        self._held = text[end:]
        return "".join(kept)

    def close(self) -> str:
        """What looked like the start of a tag but never became one."""
        rest = "" if self._thinking else self._held
        self._thinking, self._held = False, ""
        return rest
