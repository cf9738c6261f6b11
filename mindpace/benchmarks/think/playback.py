"""A reply's playback, on a clock that moves with the tokens written. Nothing is synthesised and nothing waits."""

import time
from dataclasses import dataclass

from mindpace.benchmarks.cases import RATE
from mindpace.core.conversation import Message
from mindpace.core.script import Script
from mindpace.core.speakable import spoken_text
from mindpace.core.steps import finish
from mindpace.formulation.writer import Writer
from mindpace.runtime.speaker import LOW_SECONDS, Speaker
from mindpace.training.evaluation.answering import Answerer

# For measuring only. The first question warms the model up.
QUESTIONS = (
    "I have 12 pens and lose 2, then buy 5. How many do I have?",
    "A crate holds 9 pumpkins. We fill 6 crates and sell 21 pumpkins. How many pumpkins are left?",
    "Parking is 3 dollars an hour for 4 hours, and a wash is 16. What do I pay?",
)
SENTENCES = "Start with six crates of nine pumpkins. You have thirty-three pumpkins left."
HEAVIEST_VOICE = 0.9  # A voice that cannot keep up still leaves the writer some turns.


@dataclass(frozen=True)
class Rates:
    tokens_per_second: float
    """Thinker's and speaker's together, with the rereading that each new segment costs."""
    letters_per_second: float
    voice_load: float
    """The seconds of work in a second of speech."""


def measure_rates(answerer: Answerer) -> Rates:
    tokens, seconds = [], []
    for text in QUESTIONS:
        question = answerer.first_turn(Message("", "user", text), "speak-first")
        writer = answerer.mind.writer(finish(answerer.mind.read(question)))
        began = time.perf_counter()
        answerer.write(writer)
        seconds.append(time.perf_counter() - began)
        tokens.append(max(writer.tokens, 1))
    began = time.perf_counter()
    speech = sum(len(spoken.audio) for spoken in Speaker(answerer.brains.voice, RATE).read([SENTENCES])) / RATE
    load = (time.perf_counter() - began) / speech
    return Rates(sum(tokens[1:]) / sum(seconds[1:]), len(SENTENCES) / speech, min(load, HEAVIEST_VOICE))


class Playback:
    def __init__(self, rates: Rates) -> None:
        self._rates = rates
        self._script = Script()
        self._tokens = 0
        self._buffered = 0.0

    def buffered(self, writer: Writer, text: str) -> float:
        """Play for as long as the writer's last step took, and queue the phrases that its text completes."""
        share = 1 - self._rates.voice_load if self._buffered else 1  # The voice and the writer take turns.
        self._buffered = max(
            0, self._buffered - (writer.tokens - self._tokens) / (self._rates.tokens_per_second * share)
        )
        self._tokens = writer.tokens
        self._script.feed(text)
        if writer.pausing:
            self._script.settle()
        while phrase := self._script.take(hurry=self._buffered < LOW_SECONDS)[0]:
            self._buffered += len(spoken_text(phrase)) / self._rates.letters_per_second
        return self._buffered
