"""Cuts streamed text into units, each as soon as no later text can change how it is spoken."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from mindpace.core import wording

_LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_NUMBER_PARTS = ".,:/-$£€¥%"

# These bounds keep every spoken unit short, and every pattern's work constant however long the input is.
_LONG_TOKEN = 48  # characters: cut at the next place outside a number
_LONGEST_TOKEN = 72  # characters: cut regardless
_LONGEST_DIGITS = 24
_LONGEST_UNIT = 11  # tokens; odd, so that a long sum is cut after a number and not after its operator


@dataclass(frozen=True)
class Word:
    """One unit of a reply, as written and as spoken."""

    written: str  # the model's exact text, with its leading whitespace and markup
    spoken: str  # no, one or several words, with the punctuation that shapes prosody
    ends_sentence: bool  # a sentence, heading, list item or line ends after it


class WordStream:
    """Takes text in pieces of any size. It advances a character at a time, so the cuts cannot affect the result."""

    def __init__(self) -> None:
        self._space: list[str] = []  # the whitespace before `_token`
        self._token = ""
        self._written = ""  # the unit that waits for the next token
        self._plain: list[str] = []  # its tokens, without markup
        self._before = ""  # the previous unit of this sentence, without markup
        self._sentence_words = 0
        self._paused = True  # the last thing said was punctuation, or nothing has been said
        self._ended = True  # the last unit ended a sentence
        self._line_start = True  # nothing but block markup so far on this line
        self._cut_address = False  # `_token` is the rest of an over-long web address
        self._cut_digits = False  # `_token` is the rest of an over-long number
        self._settled: list[Word] = []

    def feed(self, text: str) -> list[Word]:
        """The units that this text settles."""
        for char in text:
            if char.isspace():
                self._end_token(line_ends=char in _LINE_BREAKS)
                self._cut_address = self._cut_digits = False
                self._space.append(char)
                continue
            if _too_long(self._token, char):
                self._cut_token()
            self._token += char
        settled, self._settled = self._settled, []
        return settled

    def settle(self) -> list[Word]:
        """The waiting units, when more text will come but not soon."""
        self._end_token(line_ends=False)
        self._settle(after="" if self._text.endswith((".", "?", "!")) else None)
        return self.feed("")

    def close(self) -> list[Word]:
        """The remaining units. The end of the text ends a sentence."""
        return self.feed("\n")

    def _cut_token(self) -> None:
        token = self._token
        self._end_token(line_ends=False)
        self._settle(after=None)
        self._cut_address = self._cut_address or wording.has_address(token)
        self._cut_digits = token[-1].isdecimal()

    def _end_token(self, *, line_ends: bool) -> None:
        if self._token:
            self._add(self._read_token(line_ends=line_ends))
        if line_ends:
            if not self._plain and not self._ended:
                # A space before the line break has settled the last word already: a silent unit carries the end.
                self._add("")
            self._settle(after="")
            self._line_start = True
        elif self._token and (len(self._plain) == _LONGEST_UNIT or not wording.waits(self._text, self._before)):
            self._settle(after=None)
        self._token = ""

    def _read_token(self, *, line_ends: bool) -> str:
        if self._cut_address:
            return self._token[len(self._token.rstrip(".,;:!?)*")) :]
        if self._line_start and (marker := wording.block_marker(self._token, line_ends=line_ends)) is not None:
            return marker
        self._line_start = False
        plain = wording.without_markup(self._token)
        return re.sub(r"^\d+", lambda run: " ".join(run[0]), plain) if self._cut_digits else plain

    def _add(self, plain: str) -> None:
        if self._plain and (len(self._text + plain) > _LONGEST_TOKEN or not wording.joins(self._text, plain)):
            self._settle(after=plain)
        self._written += "".join(self._space) + self._token
        self._plain.append(plain)
        self._space = []

    @property
    def _text(self) -> str:
        return " ".join(self._plain)

    def _settle(self, *, after: str | None) -> None:
        """Emits the waiting unit. `after` is the next token, "" at the end of a line, None if it is not known."""
        if not self._plain:
            return
        # The first word of a sentence has a capital whether or not it is a name.
        before = self._before.lower() if self._sentence_words == 1 else self._before
        spoken = wording.say(self._text, before, after)
        self._ended = after == "" or spoken.endswith((".", "?", "!"))
        if self._paused:
            spoken = spoken.lstrip(wording.PAUSES + " ")
        if after == "":
            spoken = spoken.rstrip(",")
        self._settled.append(Word(self._written, spoken, self._ended))
        if spoken:
            self._paused = spoken[-1] in wording.PAUSES
            self._before = self._text
            self._sentence_words += 1
        if self._ended:
            self._before, self._sentence_words, self._paused = "", 0, True
        self._written, self._plain = "", []


def _too_long(token: str, following: str) -> bool:
    if len(token) >= _LONGEST_DIGITS and (token[-_LONGEST_DIGITS:] + following).isdecimal():
        return True
    if len(token) < _LONG_TOKEN:
        return False
    in_number = all(char.isdecimal() or char in _NUMBER_PARTS for char in (token[-1], following))
    return len(token) >= _LONGEST_TOKEN or not in_number


def spoken_text(words: Iterable[Word]) -> str:
    """The units as one string for the synthesiser. A unit that is only a pause attaches to the word before it."""
    text = " ".join(word.spoken for word in words if word.spoken)
    return re.sub(f" (?=[{wording.PAUSES}])", "", text).lstrip(wording.PAUSES + " ")


def speakable(text: str) -> str:
    """The words that a person would say when reading the text aloud."""
    stream = WordStream()
    return spoken_text(stream.feed(text) + stream.close())
