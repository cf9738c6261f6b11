"""The part of a reply that is written and not yet spoken, as words with their styles."""

import re
from collections import deque
from itertools import takewhile

from mindpace.core.phrases import phrase_length
from mindpace.core.speakable import Word, WordStream, spoken_text
from mindpace.core.styles import NEUTRAL, Controls, TagReader


class Script:
    def __init__(self) -> None:
        self.waiting: list[Word] = []
        self._styles: list[Controls] = []  # one for each waiting word
        self._tags = TagReader()
        self._stream = WordStream()
        self._unsettled = ""
        self._settled = 0  # characters, without the tags
        self._style = NEUTRAL
        self._changes: deque[tuple[int, Controls]] = deque()  # styles that start at a character not yet settled

    def feed(self, text: str) -> None:
        self._read(self._tags.feed(text))

    def settle(self) -> None:
        self._settle(self._stream.settle())

    def close(self) -> None:
        self._read(self._tags.close())
        self._settle(self._stream.close())

    def take(self, *, hurry: bool) -> tuple[list[Word], Controls]:
        """The next phrase, which is empty if it is better to wait. A phrase has one style."""
        style = self._styles[0] if self._styles else NEUTRAL
        alike = len(list(takewhile(style.__eq__, self._styles)))
        count = phrase_length(self.waiting[:alike], hurry=hurry or alike < len(self.waiting))
        phrase = self.waiting[:count]
        del self.waiting[:count], self._styles[:count]
        return phrase, style

    def upcoming(self) -> str:
        """The next word's letters, as far as they are known."""
        text = spoken_text(self.waiting[:1]) if self.waiting else self._unsettled
        return re.split(r"[\W\d_]", text.lstrip(), maxsplit=1)[0]

    def _read(self, pieces: list[str | Controls]) -> None:
        for piece in pieces:
            if isinstance(piece, Controls):
                self._changes.append((self._settled + len(self._unsettled), piece))
            else:
                self._unsettled += piece
                self._settle(self._stream.feed(piece))

    def _settle(self, words: list[Word]) -> None:
        for word in words:
            self._unsettled = self._unsettled[len(word.written) :]
            self._settled += len(word.written)
            first_letter = self._settled - len(word.written.lstrip())
            while self._changes and self._changes[0][0] <= first_letter:
                _, self._style = self._changes.popleft()
            self.waiting.append(word)
            self._styles.append(self._style)
