"""A stage of Group Relative Policy Optimisation. A recipe brings the questions and the reward."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import torch
from pydantic import Field
from torch import Tensor, nn

from mindpace import atomic
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.formulation.network import Network
from mindpace.formulation.torch_model import LearningModel
from mindpace.runtime.brains import load_brains
from mindpace.runtime.config import Config
from mindpace.training.brain import exporter
from mindpace.training.loop import fit
from mindpace.training.losses import clipped_policy_loss, group_advantages, sampled_kl
from mindpace.training.packing import Tree
from mindpace.training.policy.rollouts import Group, Roller
from mindpace.training.progress import Figures, averaged
from mindpace.training.rows import Row
from mindpace.training.run import AnyRun
from mindpace.training.settings import LoopSettings

SAMPLES = "samples"

Score = dict[str, float | None]
"""A rollout's "reward", which is None if it could not be scored, and any other figures to log."""
Reward = Callable[[Sequence[Group]], list[list[Score]]]


class RolloutSettings(LoopSettings):
    """An example, in `batch_size`, is a question."""

    group_size: int = Field(8, ge=2, le=256)
    temperature: float = Field(1.0, gt=0)
    think: Mode = "full"
    thought_tokens: int = Field(96, ge=1)
    max_tokens: int = Field(64, ge=1)
    hear: bool | None = None
    at_once: int = Field(32, ge=1)
    """Rollouts that share a pass."""
    checks: int = Field(32, ge=0)
    """Held-out questions that are answered at each checkpoint."""


class PolicySettings(RolloutSettings):
    updates: int = Field(1, ge=1)
    """Optimiser steps among which a batch's groups are divided."""
    ratio_clip: float = Field(0.2, gt=0)
    kl_weight: float = Field(0.05, ge=0)
    standardise: bool = True
    """Whether advantages are divided by their group's standard deviation."""


class Reference:
    """The trained weights as they were when this was made."""

    def __init__(self, network: Network) -> None:
        self._weights = {weight: weight.detach().clone() for weight in network.parameters() if weight.requires_grad}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._swap()
        try:
            with torch.no_grad():
                yield
        finally:
            self._swap()

    def _swap(self) -> None:
        torch.clear_autocast_cache()  # It holds copies of the weights.
        for weight, other in self._weights.items():
            weight.data, self._weights[weight] = other, weight.data


@dataclass(frozen=True)
class _Experience:
    """A group's tokens, each with its node, its log-probabilities when it was drawn, and its rollout's advantage."""

    tree: Tree
    steps: list[tuple[int, int]]
    old: Tensor
    advantages: Tensor


def check_question(row: Row) -> None:
    if row.tools:
        raise MindpaceError("a row with tools cannot be rolled out, since a call is not drawn by lot; use `train pace`")


def roller_for(network: Network, settings: RolloutSettings, *, voice: str | None) -> Roller:
    """Without a `voice`, replies are only written."""
    ears = network.description.ears
    hear = ears.by_default if ears and settings.hear is None else settings.hear
    # Not validated, so that settings in the environment, which are meant for a server, stay out of training.
    config = Config.model_construct(
        model=network.description.base,
        hear=hear,
        thought_tokens=settings.thought_tokens,
        history_tokens=network.capacity,
        threads=min(torch.get_num_threads(), 4),
    )
    config = config.model_copy(update={"voice": voice}) if voice else config
    return Roller(
        load_brains(config, LearningModel(network.eval()), speaks=voice is not None),
        config,
        think=settings.think,
        max_tokens=settings.max_tokens,
        spoken=voice is not None,
        at_once=settings.at_once,
    )


def optimise(
    run: AnyRun,
    network: Network,
    roller: Roller,
    rows: Sequence[Row],
    held_out: Sequence[Row],
    reward: Reward,
    settings: PolicySettings,
    stage: str = "train",
) -> None:
    """The KL term holds the network near its weights of now."""
    if min(len(rows), settings.batch_size) < settings.updates * run.accelerator.num_processes:
        raise MindpaceError(f"a batch has too few questions for {settings.updates} updates in each process")
    reference = Reference(network)

    def explore(batch: list[Row], seeds: list[int]) -> tuple[list[list[_Experience]], Figures]:
        groups = roller.roll(batch, settings.group_size, settings.temperature, seeds)
        scores = reward(groups)
        met = [_experience(*each, settings, run.device) for each in zip(groups, scores, strict=True)]
        edges = [len(met) * update // settings.updates for update in range(settings.updates + 1)]
        return [met[start:stop] for start, stop in pairwise(edges)], _figures(groups, scores)

    def loss(model: nn.Module, batch: list[_Experience]) -> dict[str, Tensor]:
        (met,) = batch
        anchor = None
        if settings.kl_weight:
            with reference.in_use():
                anchor = met.tree.log_probs(network, met.steps, settings.temperature)
        new = met.tree.log_probs(model, met.steps, settings.temperature)
        kl = new.new_zeros(()) if anchor is None else sampled_kl(new, anchor)
        policy = clipped_policy_loss(new, met.old, met.advantages, settings.ratio_clip)
        clipped = ((new - met.old).exp() - 1).abs() > settings.ratio_clip
        return {"loss": policy + settings.kl_weight * kl, "kl": kl, "clipped": clipped.float().mean()}

    def evaluate() -> Figures:
        groups = roller.roll(held_out)
        scores = reward(groups)
        write_samples(run, stage, groups, [score for (score,) in scores])
        if groups and all(score["reward"] is None for (score,) in scores):
            raise MindpaceError(
                f"no held-out reply could be scored, so nothing would be learnt: see {run.out / SAMPLES}"
            )
        return _figures(groups, scores)

    one_by_one, export = settings.model_copy(update={"micro_batch_size": 1}), exporter(run, network, stage)
    fit(run, network, rows, loss, evaluate=evaluate, export=export, explore=explore, stage=stage, settings=one_by_one)


def _experience(group: Group, scores: list[Score], settings: PolicySettings, device: torch.device) -> _Experience:
    advantages = group_advantages([score["reward"] for score in scores], standardise=settings.standardise)
    draws = [(draw, gain) for rollout, gain in zip(group.rollouts, advantages, strict=True) for draw in rollout.draws]
    old, gains = torch.tensor([(draw.log_prob, gain) for draw, gain in draws], device=device).T
    return _Experience(group.tree, [(draw.node, draw.token) for draw, _ in draws], old, gains)


def _figures(groups: Sequence[Group], scores: Sequence[list[Score]]) -> Figures:
    return averaged(
        [
            score
            | {"thought_tokens": rollout.thought_tokens, "reply_tokens": rollout.reply_tokens}
            | {"unscored": score["reward"] is None}
            for group, each in zip(groups, scores, strict=True)
            for rollout, score in zip(group.rollouts, each, strict=True)
        ]
    )


def write_samples(run: AnyRun, name: str, groups: Sequence[Group], notes: Sequence[Mapping[str, object]]) -> None:
    """For a person to read: each group's only reply, with notes such as its scores."""
    lines = []
    for group, note in zip(groups, notes, strict=True):
        (rollout,), row = group.rollouts, group.row
        asked = {"question": group.question.messages[-1].text, "answer": row.answer, "rubric": row.rubric}
        said = {key: value for key, value in asked.items() if value} | {"thought": rollout.reply.thought}
        lines.append(json.dumps({**said, "reply": rollout.styled, **note}, ensure_ascii=False) + "\n")
    if run.accelerator.is_main_process and lines:
        atomic.write(run.out / SAMPLES / f"{name}.jsonl", "".join(lines).encode())
