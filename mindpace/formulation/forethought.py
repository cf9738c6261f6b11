"""Thinks about a turn while the caller is still saying it. The reply keeps what still holds of that thought."""

import re
from collections.abc import Generator

from mindpace.formulation.decode import Decode, longest_thought
from mindpace.formulation.local_source import LocalSource


def whole_clauses(words: str) -> str:
    """The running transcript up to its last mark, closed as a message."""
    clauses = re.match(r".*[\w%](?=[.?!,](?: |$))", words)
    return f"{clauses[0]}." if clauses else ""


class Forethought:
    def __init__(self, limit: int) -> None:
        self.thought = ""
        self._limit = limit
        self._work: tuple[LocalSource, Decode] | None = None

    def steps(self, source: LocalSource) -> Generator[None, None, None]:
        """It goes on where it was left if the prompt is the same, and stops as soon as the model is not thinking."""
        if self._work is None or self._work[0].prompt != source.prompt:
            source.forethought = self.thought
            self._work = source, source.start(None, source.room)
        source, decode = self._work
        while not (decode.done or decode.text) and decode.thought_tokens < longest_thought(source, self._limit):
            if decode.thought is not None and not decode.thinking:
                return
            yield from source.advance({"thinker": decode})
            if decode.thought and not self.thought.startswith(decode.thought):
                self.thought = decode.thought
            yield

    def forget(self) -> None:
        self.thought, self._work = "", None
