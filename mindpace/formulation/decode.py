"""The seam for whatever writes replies: a model in this process, or a server."""

from collections.abc import Callable, Generator, Mapping
from typing import Protocol

from mindpace.core.thoughts import ThoughtFilter
from mindpace.core.tools import ToolCall
from mindpace.formulation.cache import Lane
from mindpace.formulation.markup import Lead
from mindpace.formulation.question import Question


class Decode:
    """What has been written so far of one continuation."""

    def __init__(self) -> None:
        self.text = ""
        """Without thoughts and calls."""
        self.calls: list[ToolCall] = []
        """Whole ones only."""
        self.thought_tokens = self.reply_tokens = self.foreseen_tokens = 0
        self.done = self.cut_short = False
        self._filter = ThoughtFilter()

    @property
    def thought(self) -> str | None:
        return self._filter.thought

    @property
    def thinking(self) -> bool:
        return self._filter.thinking

    def feed(self, piece: str) -> None:
        """Take one token's text."""
        was_thinking = self.thinking
        self.text += self._filter.feed(piece)
        self.reply_tokens += 1
        if self.thinking or was_thinking:
            tags = 1 if self.text.strip() else self.reply_tokens  # Those of the opening tag were taken for the reply's.
            self.thought_tokens += tags
            self.reply_tokens -= tags

    def end(self, *, cut_short: bool = False) -> None:
        self.text += self._filter.close()
        self.done, self.cut_short = True, cut_short

    def close(self) -> None:
        """No more of it is wanted. Any thread may call this."""


class Source(Protocol):
    """Continuations of one prompt. A call's are greedy, so a reply prepared in advance is the one written later."""

    room: int
    """The tokens that may follow the prompt."""

    def start(self, lead: Lead | None, limit: int) -> Decode:
        """Go on from `lead`, or from the prompt alone. `limit` counts the tokens outside thoughts."""

    def ready(self) -> bool:
        """Whether `advance` has anything to give. It never waits."""

    def advance(self, decodes: Mapping[Lane, Decode]) -> Generator[None, None, None]:
        """Take these decodes a step further, together."""


class Server(Protocol):
    """A language model in another process."""

    def source(self, question: Question, wake: Callable[[], None]) -> Source:
        """`wake` is called, from any thread, when the source becomes ready."""


def longest_thought(source: Source, limit: int) -> int:
    """In tokens. Both lanes must fit."""
    return min(limit, source.room // 3)
