"""Rollouts: replies that the serving engine writes and speaks with the weights in training."""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import cast

import numpy as np

from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.core.conversation import TimedWord
from mindpace.core.styles import without_tags
from mindpace.core.thinking import Mode
from mindpace.formulation.question import Question
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.runtime.engine import Engine, Finished, Job
from mindpace.runtime.mind import Mind
from mindpace.runtime.reply import Reply, Request
from mindpace.runtime.speaker import Spoken
from mindpace.training.evaluation import scoring
from mindpace.training.evaluation.answering import Answerer, Sound
from mindpace.training.latency.model import Work
from mindpace.training.packing import Lesson, Tree
from mindpace.training.policy.sampler import Draw, Sampler
from mindpace.training.policy.shared_cache import Share, SharedCache
from mindpace.training.rows import Row


@dataclass(frozen=True, eq=False)
class Rollout:
    reply: scoring.Reply
    styled: str
    """The reply's text with its style tags."""
    thought_tokens: int
    reply_tokens: int
    audio: Samples | None
    """At 16 kHz. None for a written reply."""
    words: list[TimedWord]
    work: Work | None
    """None if it made no sound."""
    seconds: float | None
    """From the end of the prefill to its first sound, here. That is its own time only if it ran alone."""
    draws: list[Draw]


@dataclass(frozen=True, eq=False)
class Group:
    """Replies to one question."""

    row: Row
    question: Question
    rollouts: list[Rollout]
    tree: Tree

    def written(self, rollout: Rollout) -> list[int]:
        """All that follows the prompt in its last decode, with the tokens that the writer filled in."""
        first, last = rollout.draws[0], rollout.draws[-1]
        return cast(list[int], [*self.tree.path(last.node)[len(self.tree.path(first.node)) :], last.token])

    def chosen(self, rollout: Rollout) -> list[bool]:
        """For each token of `written`, whether the policy drew it."""
        drawn = {(draw.node, draw.token) for draw in rollout.draws}
        lesson = Lesson(self.tree.path(rollout.draws[0].node), self.written(rollout))
        return [step in drawn for step in self.tree.teach(lesson)]


class Roller:
    def __init__(
        self, brains: Brains, config: Config, *, think: Mode, max_tokens: int, spoken: bool, at_once: int
    ) -> None:
        """`at_once` replies share each pass."""
        self.brains = replace(brains, token_seconds=0)  # The trainer's speed must not shape a reply.
        self._config = config
        self._answerer = Answerer(brains, config, max_tokens)
        self._think = think
        self._rate = RATE if spoken else None
        self._at_once = at_once

    def roll(
        self,
        rows: Sequence[Row],
        size: int = 1,
        temperature: float = 0,
        seeds: Iterable[int] = (),
        sound: Sound = "kept",
    ) -> list[Group]:
        """A group of that size for each row. Its draws follow from the row's seed, whatever runs beside it."""
        groups = [Group(row, self._answerer.question(row, self._think, sound), [], Tree()) for row in rows]
        waiting = [
            (group, Sampler(group.tree, temperature, Random(f"{seed} {number}")))
            for group, seed in zip(groups, seeds or count(), strict=False)
            for number in range(size)
        ]
        for start in range(0, len(waiting), self._at_once):
            with closing(SharedCache(self.brains.language_model)) as cache:
                self._run(waiting[start : start + self._at_once], cache)
        return groups

    def _run(self, replies: Sequence[tuple[Group, Sampler]], cache: SharedCache) -> None:
        engine, takes = Engine(), []
        for group, sampler in replies:
            share = Share(cache)
            mind = Mind(self.brains, self._config, cache=share, choose=sampler)
            takes.append(take := _Take(Reply(mind, self.brains.voice, Request(group.question, self._rate)), sampler))
            engine.add(take.job(share))
        while True:
            while engine.step():
                pass
            if all(take.done for take in takes):
                break
            cache.run()  # Every reply that is not over waits for it.
        for (group, _), take in zip(replies, takes, strict=True):
            group.rollouts.append(take.rollout())


class _Take:
    """Stands where a call would. Nothing is played, so a reply runs as on a machine that is never behind."""

    def __init__(self, reply: Reply, sampler: Sampler) -> None:
        self._reply = reply
        self._sampler = sampler
        self._audio = [np.zeros(0, np.float32)]
        self._words: list[TimedWord] = []
        self.done = False

    def job(self, share: Share) -> Job:
        return Job(self._reply.steps(), lambda now: math.inf if share.waiting else 0, self._deliver)

    def rollout(self) -> Rollout:
        reply, writer = self._reply, self._reply.writer
        assert writer
        before, reached = reply.before_sound, reply.reached
        return Rollout(
            scoring.Reply(without_tags(writer.text).strip(), writer.thought, tuple(writer.calls), writer.cut_short),
            writer.text.strip(),
            writer.thought_tokens,
            writer.tokens - writer.thought_tokens,
            np.concatenate(self._audio) if reply.request.rate else None,
            self._words,
            Work(reply.request.question.think, reply.input_tokens, before) if before else None,
            reached["synthesise"] - reached["prefill"] if before else None,
            self._sampler.draws,
        )

    def _deliver(self, output: object) -> None:
        if isinstance(output, Exception):
            raise output
        if isinstance(output, Spoken):
            self._audio.append(output.audio)
            self._words += output.words
        self.done = isinstance(output, Finished)
