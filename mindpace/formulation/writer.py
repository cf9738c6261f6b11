"""Writes a reply with two decodes of one model: a thinker, and a speaker that answers from the thought so far."""

from collections.abc import Generator

from mindpace.core import thinking
from mindpace.core.tools import ToolCall
from mindpace.formulation.cache import Lane
from mindpace.formulation.decode import Decode, Source, longest_thought
from mindpace.formulation.markup import Lead
from mindpace.formulation.question import Question

SEGMENT_TOKENS = 40  # The most that is said from one unfinished thought.


class Writer:
    """The model decides whether to think, by opening a thought. A reply without one is the speaker's alone."""

    def __init__(self, source: Source, question: Question, thought_limit: int) -> None:
        self.text = self.thought = ""
        self.calls: list[ToolCall] = []
        self.done = self.cut_short = False
        self._source = source
        self._mode = question.think
        self._messages = [message.text for message in question.messages]
        self._limit = question.max_tokens or source.room
        self._thought_limit = longest_thought(source, thought_limit)
        self._closed = False
        self._decodes: list[Decode] = []
        self._thinker: Decode | None = None
        self._lead: Lead | None = None
        self._said = ""  # Before the speaker's present segment.
        self._known: set[float] = set()
        self._speaker: Decode | None = self._start(None)

    @property
    def thinking(self) -> bool:
        return self._thinker is not None

    @property
    def pausing(self) -> bool:
        """Whether all that can be said from the thought so far has been written."""
        return self._speaker is None

    @property
    def tokens(self) -> int:
        return sum(decode.thought_tokens + decode.reply_tokens for decode in self._decodes)

    @property
    def thought_tokens(self) -> int:
        return sum(decode.thought_tokens for decode in self._decodes)

    @property
    def foreseen_tokens(self) -> int:
        return sum(decode.foreseen_tokens for decode in self._decodes)

    def ready(self) -> bool:
        return self._source.ready()

    def write(self, buffered: float) -> Generator[None, None, str]:
        """One more step, and the text that it adds. `buffered` is the seconds of speech that wait to be played."""
        if self._speaker is None:
            self._next_segment(buffered)
        lanes: dict[Lane, Decode] = {"speaker": self._speaker} if self._speaker else {}
        if self._thinker and not (self._speaker and buffered < thinking.DRY):
            lanes["thinker"] = self._thinker
        yield from self._source.advance(lanes)
        if self._speaker and self._speaker.thinking and not (self._lead or self.text or self.thought):
            self._divide(self._speaker)
        if self._thinker:
            self._follow_thought(self._thinker)
        before = len(self.text)
        if self._speaker:
            self._follow_speech(self._speaker)
        return self.text[before:]

    def close(self) -> None:
        """From any thread."""
        self._closed = True
        for decode in self._decodes:
            decode.close()

    def _divide(self, decode: Decode) -> None:
        self._speaker = None
        if self._mode == "off":
            decode.close()
        else:
            self._thinker = decode

    def _next_segment(self, buffered: float) -> None:
        if self._thinker is None:
            self._speaker = self._start(Lead(self.thought, True, self.text.rstrip()))
            return
        steps = thinking.whole_steps(self.thought)
        if thinking.speaks_early(self._mode, steps, self._lead.thought if self._lead else None, buffered):
            self._known = thinking.known_numbers(self._messages, steps)
            self._speaker = self._start(Lead(steps, False, self.text.rstrip()))

    def _start(self, lead: Lead | None) -> Decode:
        limit = self._left() if lead is None or lead.finished else min(self._left(), SEGMENT_TOKENS)
        self._lead, self._said = lead, self.text
        self._decodes.append(self._source.start(lead, limit))
        if self._closed:
            self.close()
        return self._decodes[-1]

    def _follow_thought(self, thinker: Decode) -> None:
        self.thought = thinker.thought or ""
        if thinker.thinking and thinker.thought_tokens < self._thought_limit:
            return
        self._thinker = None
        replies = not thinker.thinking and (not thinker.done or thinker.text.strip() or thinker.calls)
        if replies and self._lead is None:  # Nothing has been said, so its own reply is the one.
            self._speaker = thinker
        else:
            thinker.close()

    def _follow_speech(self, speaker: Decode) -> None:
        if self._lead is None or self._lead.finished:
            self.text = _joined(self._said, speaker.text)
            runaway = speaker.thought_tokens > self._thought_limit and speaker.thinking
            if speaker.done or runaway:
                self.calls = speaker.calls
                self._end(cut_short=speaker.cut_short or runaway)
            return
        whole = speaker.done and not speaker.cut_short
        allowed = thinking.supported(_joined(self._said, speaker.text), self._known, whole=whole)
        self.text = max(self.text, allowed or "", key=len)
        if allowed is None or speaker.done or speaker.thinking:
            speaker.close()
            self._speaker = None
            if self._left() <= 0:
                self._end(cut_short=True)

    def _end(self, *, cut_short: bool) -> None:
        self.done, self.cut_short = True, cut_short
        self.close()

    def _left(self) -> int:
        return self._limit - sum(decode.reply_tokens for decode in self._decodes)


def _joined(said: str, segment: str) -> str:
    if not said or said[-1].isspace():
        return said + segment.lstrip()
    return f"{said} {segment}" if said[-1] in ".?!" and segment[:1].isalnum() else said + segment
