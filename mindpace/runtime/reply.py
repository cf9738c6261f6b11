"""The engine's side of one reply: prefill, judge the turn, write and speak."""

import math
import time
from collections.abc import Generator
from dataclasses import dataclass

from mindpace.articulation.voice import Voice
from mindpace.core.record import BeforeSound
from mindpace.core.styles import Controls, without_tags
from mindpace.core.tools import ToolCall
from mindpace.formulation.ending import Ending
from mindpace.formulation.question import Question
from mindpace.formulation.writer import Writer
from mindpace.runtime.engine import RECHECK_SECONDS
from mindpace.runtime.mind import Mind
from mindpace.runtime.speaker import LOW_SECONDS, Speaker, Spoken

START_SLACK = 0.25  # A reply that has not started yields to one that is about to run dry.
RENDERED_SECONDS = 1.0  # Sound is made this far ahead of playback; beyond that, writing comes first.
AHEAD_SECONDS = 10.0  # Words are written this far ahead. More would mostly be thrown away by interruptions.
TEXT_SLACK = 0.5


@dataclass(frozen=True)
class Request:
    """All that a reply depends on. A speculative reply is used only for an equal request."""

    question: Question
    rate: int | None = 24_000
    """None for a reply in text."""
    speed: float = 1.0
    voice: str = ""


@dataclass(frozen=True)
class Thought:
    """More of the reasoning, and when it was written on the monotonic clock."""

    text: str
    at: float


@dataclass(frozen=True)
class Written:
    """The language model has finished, though the voice may not have."""

    text: str
    cut_short: bool
    calls: tuple[ToolCall, ...] = ()


Output = Ending | Spoken | Thought | Written | str | None


class Reply:
    def __init__(self, mind: Mind, voice: Voice, request: Request) -> None:
        self.request = request
        self._mind = mind
        controls = Controls(pace=request.speed)
        rate = request.rate
        self._speaker = Speaker(voice, rate, request.voice, controls, mind.token_seconds) if rate else None
        self.writer: Writer | None = None
        self._idle_since: float | None = None
        self._closed = False
        # Set by the event loop.
        self.released = False
        self.played = 0.0
        # Read by the event loop.
        self.reached: dict[str, float] = {}
        self.before_sound: BeforeSound | None = None
        self.input_tokens = self.output_tokens = self.thought_tokens = 0

    def deadline(self, now: float) -> float:
        if "prefill" in self.reached and not self.released and not self._mind.speculates:
            return math.inf
        if self.writer and self._idle_since and now - self._idle_since < RECHECK_SECONDS and not self.writer.ready():
            return math.inf
        if self._speaker is None:
            return now + TEXT_SLACK if self.released or not self.output_tokens else math.inf
        buffered = self._speaker.seconds - self.played
        if not self.released:
            thinking = self.writer is not None and self.writer.thinking
            return now + START_SLACK + buffered if buffered < LOW_SECONDS or thinking else math.inf
        if not self._speaker.seconds:
            return now + START_SLACK
        far_ahead = self._speaker.planned_seconds - self.played > AHEAD_SECONDS
        return math.inf if far_ahead and buffered >= RENDERED_SECONDS else now + buffered

    def steps(self) -> Generator[Output, None, None]:
        reading = yield from self._mind.read(self.request.question)
        self.input_tokens = len(reading.prompt.tokens)
        self._reach("prefill")
        yield reading.ending
        writer = self.writer = self._mind.writer(reading)
        if self._closed:
            writer.close()
        yield from self._speak(writer, self._speaker) if self._speaker else self._type(writer)

    def close(self) -> None:
        """From any thread: nothing more is wanted, so a remote model can stop."""
        self._closed = True
        if self.writer:
            self.writer.close()

    def _type(self, writer: Writer) -> Generator[Output, None, None]:
        while not writer.done:
            text = yield from self._write(writer, math.inf)
            yield text or None
        yield Written(writer.text, writer.cut_short, tuple(writer.calls))

    def _speak(self, writer: Writer, speaker: Speaker) -> Generator[Output, None, None]:
        while True:
            self._idle_since = None
            running_low = speaker.seconds - self.played < RENDERED_SECONDS
            if (running_low or writer.done) and (spoken := speaker.render()):
                self._reach("synthesise")
                self.before_sound = self.before_sound or _so_far(writer, speaker)
                yield spoken
            elif self._plan(speaker):
                yield None
            elif not writer.done:
                speaker.feed((yield from self._write(writer, speaker.planned_seconds - self.played)))
                if writer.done:
                    speaker.close()
                elif writer.pausing:
                    speaker.settle()
                yield Written(without_tags(writer.text), writer.cut_short, tuple(writer.calls)) if writer.done else None
            else:
                yield speaker.drain()
                return

    def _plan(self, speaker: Speaker) -> bool:
        began = time.monotonic()
        if planned := speaker.plan(self.played):
            self.reached.setdefault("generate", began)
        return planned

    def _write(self, writer: Writer, buffered: float) -> Generator[Output, None, str]:
        thought, self._idle_since = writer.thought, None if writer.ready() else time.monotonic()
        text = yield from writer.write(buffered)
        self.output_tokens, self.thought_tokens = writer.tokens, writer.thought_tokens
        if more := writer.thought[len(thought) :]:
            yield Thought(more, time.monotonic())
        return text

    def _reach(self, stage: str) -> None:
        self.reached.setdefault(stage, time.monotonic())


def _so_far(writer: Writer, speaker: Speaker) -> BeforeSound:
    return BeforeSound(
        thought_tokens=writer.thought_tokens,
        foreseen_tokens=writer.foreseen_tokens,
        reply_tokens=writer.tokens - writer.thought_tokens,
        phrase_ms=round(speaker.planned_seconds * 1000, 1),
    )
