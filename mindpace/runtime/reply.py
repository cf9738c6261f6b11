"""The engine's side of one reply: prefill, judge the turn, write and speak."""

import math
import time
from collections.abc import Generator
from dataclasses import dataclass

from mindpace.core.conversation import Message
from mindpace.core.styles import Controls, without_tags
from mindpace.formulation import ending
from mindpace.formulation.language_model import Cache, follow
from mindpace.formulation.prompt import Prompter
from mindpace.formulation.writer import Writer
from mindpace.runtime.brains import Brains
from mindpace.runtime.speaker import LOW_SECONDS, Speaker, Spoken

START_SLACK = 0.25  # A reply that has not started yields to one that is about to run dry.
RENDERED_SECONDS = 1.0  # Sound is made this far ahead of playback; beyond that, writing comes first.
AHEAD_SECONDS = 10.0  # Words are written this far ahead. More would mostly be thrown away by interruptions.
TEXT_SLACK = 0.5


@dataclass(frozen=True)
class Request:
    """All that a reply depends on. A speculative reply is used only for an equal request."""

    instructions: str
    messages: tuple[Message, ...]
    max_tokens: int | None = None
    rate: int | None = 24_000
    """None for a reply in text."""
    speed: float = 1.0
    voice: str = ""


@dataclass(frozen=True)
class Written:
    """The language model has finished, though the voice may not have."""

    text: str
    cut_short: bool


Output = ending.Ending | Spoken | Written | str | None


class Reply:
    def __init__(self, brains: Brains, cache: Cache, prompter: Prompter, request: Request) -> None:
        self.request = request
        self._brains = brains
        self._cache = cache
        self._prompter = prompter
        controls = Controls(pace=request.speed)
        self._speaker = Speaker(brains.voice, request.rate, request.voice, controls) if request.rate else None
        # Set by the event loop.
        self.released = False
        self.played = 0.0
        # Read by the event loop.
        self.reached: dict[str, float] = {}
        self.input_tokens = self.output_tokens = 0

    def deadline(self, now: float) -> float:
        if self._speaker is None:
            return now + TEXT_SLACK if self.released or not self.output_tokens else math.inf
        buffered = self._speaker.seconds - self.played
        if not self.released:
            return now + START_SLACK + buffered if buffered < LOW_SECONDS else math.inf
        if not self._speaker.seconds:
            return now + START_SLACK
        far_ahead = self._speaker.planned_seconds - self.played > AHEAD_SECONDS
        return math.inf if far_ahead and buffered >= RENDERED_SECONDS else now + buffered

    def steps(self) -> Generator[Output, None, None]:
        model = self._brains.language_model
        prompt = self._prompter.build(self.request.instructions, self.request.messages)
        self.input_tokens = len(prompt.tokens)
        wanted = [*ending.positions(model.chat, prompt), len(prompt.tokens) - 1]
        logits = yield from follow(self._cache, prompt.tokens, wanted)
        self._reach("prefill")
        yield ending.read(model.chat, logits[:-1])
        writer = Writer(model, self._cache, prompt.tokens, logits[-1], self.request.max_tokens)
        yield from self._speak(writer, self._speaker) if self._speaker else self._type(writer)

    def _type(self, writer: Writer) -> Generator[Output, None, None]:
        while not writer.done:
            text = yield from self._write(writer)
            yield text or None
        yield Written(writer.text, writer.cut_short)

    def _speak(self, writer: Writer, speaker: Speaker) -> Generator[Output, None, None]:
        while True:
            running_low = speaker.seconds - self.played < RENDERED_SECONDS
            if (running_low or writer.done) and (spoken := speaker.render()):
                self._reach("synthesise")
                yield spoken
            elif self._plan(speaker):
                yield None
            elif not writer.done:
                speaker.feed((yield from self._write(writer)))
                if writer.done:
                    speaker.close()
                yield Written(without_tags(writer.text), writer.cut_short) if writer.done else None
            else:
                yield speaker.drain()
                return

    def _plan(self, speaker: Speaker) -> bool:
        began = time.monotonic()
        if planned := speaker.plan(self.played):
            self.reached.setdefault("generate", began)
        return planned

    def _write(self, writer: Writer) -> Generator[None, None, str]:
        text = yield from writer.write()
        self.output_tokens = writer.count
        return text

    def _reach(self, stage: str) -> None:
        self.reached.setdefault(stage, time.monotonic())
