"""Answers a problem in each mode, faster than real time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mindpace.audio.formats import resample
from mindpace.benchmarks import cases
from mindpace.benchmarks.think.playback import Playback, Rates
from mindpace.benchmarks.think.problems import Problem
from mindpace.benchmarks.think.replay import Replaying
from mindpace.benchmarks.think.results import Result
from mindpace.core.clock import RATE
from mindpace.core.steps import finish
from mindpace.core.thinking import Mode
from mindpace.training.evaluation.answering import Answerer


def simulate(answerer: Answerer, problem: Problem, modes: Sequence[Mode], rates: Rates) -> Iterator[Result]:
    """The problem is heard once, and its written words are not used."""
    mind = answerer.mind
    heard = answerer.hear(resample(problem.case.samples, cases.RATE, RATE))
    question = answerer.first_turn(heard, "off")
    reading = finish(mind.read(question))
    shared = None if answerer.brains.server else Replaying(mind.source(reading))
    for mode in modes:
        writer = mind.writer(replace(reading, question=replace(question, think=mode)), shared)
        reply = answerer.write(writer, Playback(rates).buffered)
        yield Result.of("simulated", mode, problem.row, heard.text, reply)
