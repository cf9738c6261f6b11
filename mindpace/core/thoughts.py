"""Parts a model's reasoning from its streamed reply."""

import re

OPEN, CLOSE = "<think>", "</think>"
_TAG = re.compile(f"{OPEN}|{CLOSE}")


class ThoughtFilter:
    """Takes out `<think>...</think>`, an unclosed block and a stray closing tag, wherever the pieces are cut."""

    def __init__(self) -> None:
        self.thinking = False
        self.thought: str | None = None
        """None until one is opened."""
        self._held = ""  # may be the start of a tag

    def feed(self, text: str) -> str:
        """The text that is certainly no part of a thought."""
        text = self._held + text
        kept, start = [], 0
        for tag in _TAG.finditer(text):
            kept.append(self._sort(text[start : tag.start()]))
            self.thinking, start = tag[0] == OPEN, tag.end()
        end = text.rfind("<", start)
        if end < 0 or not (OPEN.startswith(text[end:]) or CLOSE.startswith(text[end:])):
            end = len(text)
        kept.append(self._sort(text[start:end]))
        self._held = text[end:]
        return "".join(kept)

    def close(self) -> str:
        """What looked like the start of a tag but never became one."""
        rest = "" if self.thinking else self._held
        self.thinking, self._held = False, ""
        return rest

    def _sort(self, text: str) -> str:
        if self.thinking:
            self.thought = f"{self.thought or ''}{text}".lstrip()
        return "" if self.thinking else text
