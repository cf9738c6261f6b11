"""The training stage: CORD's two branches, or one of its baselines."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from mindpace.core.conversation import Token
from mindpace.formulation.network import Network
from mindpace.training.brain import exporter
from mindpace.training.cord import divergence
from mindpace.training.cord.agreement import agreement
from mindpace.training.cord.prompts import Prompts
from mindpace.training.loop import fit
from mindpace.training.losses import group_advantages
from mindpace.training.packing import Lesson, Tree
from mindpace.training.policy.optimise import Reference, RolloutSettings, write_samples
from mindpace.training.policy.rollouts import Roller
from mindpace.training.progress import Figures, averaged
from mindpace.training.rewards.judge import Judge
from mindpace.training.rows import Row
from mindpace.training.run import AnyRun


class Distilling(RolloutSettings):
    objective: Literal["cord", "sft", "forward-kl"] = "cord"
    top_k: int = Field(20, ge=0)
    alpha: float = Field(2.0, gt=0)
    beta: float = Field(2.0, gt=0)
    token_weight: float = Field(1.0, ge=0)
    token_temperature: float = Field(1.0, gt=0)
    sequence_weight: float = Field(1.0, ge=0)
    frozen_teacher: bool = False
    """Whether the text is read by the weights that the run began with."""


@dataclass(frozen=True)
class _Drawn:
    """A question's replies, as tokens."""

    row: Row
    followed: list[int]
    """The reply along which the two predictions are compared. Empty for none."""
    judged: list[tuple[list[int], float]]
    """Each with its advantage."""


def distil(
    run: AnyRun,
    network: Network,
    roller: Roller,
    rows: Sequence[Row],
    checks: Sequence[Row],
    judge: Judge | None,
    settings: Distilling,
) -> None:
    prompts = Prompts(run, network, rows)
    as_teacher = Reference(network).in_use if settings.frozen_teacher else nullcontext
    head = network.language_model.get_output_embeddings()

    def explore(batch: list[Row], seeds: list[int]) -> tuple[list[list[_Drawn]], Figures]:
        with as_teacher():
            taught = roller.roll(batch, sound="typed")
        followed = [group.written(group.rollouts[0]) for group in taught]
        judged: list[list[tuple[list[int], float]]] = [[] for _ in batch]
        rewards: list[float | None] = []
        if settings.objective == "cord":
            followed = [[] for _ in batch]
            if settings.token_weight:
                own = roller.roll(batch, 1, settings.token_temperature, [~seed for seed in seeds], "alone")
                followed = [group.written(group.rollouts[0]) for group in own]
            if settings.sequence_weight:
                groups = roller.roll(batch, settings.group_size, settings.temperature, seeds, "alone")
                for group, text, found in zip(groups, taught, judged, strict=True):
                    agreed = [
                        agreement(group.row, each.reply, text.rollouts[0].reply, judge) for each in group.rollouts
                    ]
                    gains = group_advantages(agreed, standardise=False)
                    found += zip(map(group.written, group.rollouts), gains, strict=True)
                    rewards += agreed
        return [[*map(_Drawn, batch, followed, judged)]], averaged(
            [{"reward": reward, "unscored": reward is None} for reward in rewards]
        )

    def loss(model: nn.Module, batch: list[_Drawn]) -> dict[str, Tensor]:
        (drawn,) = batch
        replies = [drawn.followed, *(tokens for tokens, gain in drawn.judged if gain)]
        with torch.no_grad(), as_teacher():
            (read,) = _states(network, prompts.typed(drawn.row), replies[:1])
        heard, *others = _states(model, prompts.heard(drawn.row), replies)

        def log_prob(states: Tensor, tokens: list[int]) -> Tensor:
            return divergence.log_probs(head, states, torch.tensor(tokens, device=states.device).long()).sum()

        if settings.objective == "sft":
            return {"loss": -log_prob(heard, drawn.followed)}
        apart = divergence.divergences(head, heard, read, reverse=settings.objective == "cord")
        if settings.objective == "forward-kl":
            return {"loss": apart.sum()}
        by_token = (divergence.token_weights(apart, settings.top_k, settings.alpha, settings.beta) * apart).sum()
        gains = (gain for _, gain in drawn.judged if gain)
        terms = (-gain * log_prob(*reply) for gain, *reply in zip(gains, others, replies[1:], strict=True))
        by_sequence = sum(terms, by_token.new_zeros(())) / settings.group_size
        total = settings.token_weight * by_token + settings.sequence_weight * by_sequence
        return {"loss": total, "token_loss": by_token, "sequence_loss": by_sequence}

    def evaluate() -> Figures:
        heard, read = roller.roll(checks, sound="alone"), roller.roll(checks, sound="typed")
        typed = [group.rollouts[0].reply for group in read]
        agreed = [agreement(each.row, each.rollouts[0].reply, text) for each, text in zip(heard, typed, strict=True)]
        notes = [{"reply_to_text": text.text, "agrees": same} for text, same in zip(typed, agreed, strict=True)]
        write_samples(run, "train", heard, notes)
        return averaged([{"agreement": same} for same in agreed])

    one_by_one, export = settings.model_copy(update={"micro_batch_size": 1}), exporter(run, network, "train")
    fit(run, network, rows, loss, evaluate=evaluate, export=export, explore=explore, settings=one_by_one)


def _states(model: nn.Module, prompt: Sequence[Token], replies: list[list[int]]) -> tuple[Tensor, ...]:
    """For each reply, the state before each of its tokens. They share one pass."""
    tree = Tree()
    tree.add(prompt)
    nodes = [node for reply in replies if reply for node, _ in tree.teach(Lesson(prompt, reply))]
    return torch.split(tree.states(model, nodes), [*map(len, replies)])
