"""The training stage: CORD's two branches, or one of its baselines."""

from collections.abc import Iterator, Sequence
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
from mindpace.training.policy.rollouts import Group, Roller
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
    judged: list[tuple[list[int], list[float]]]
    """Each with its tokens' advantages."""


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
            read = roller.roll(batch, sound="typed")
        if settings.objective != "cord":
            return [[_Drawn(group.row, group.written(group.rollouts[0]), []) for group in read]], {}
        drawn, rewards = [_Drawn(row, [], []) for row in batch], []
        if settings.token_weight:
            own = roller.roll(batch, 1, settings.token_temperature, [~seed for seed in seeds], "alone")
            drawn = [_Drawn(group.row, group.written(group.rollouts[0]), []) for group in own]
        if settings.sequence_weight:
            groups = roller.roll(batch, settings.group_size, settings.temperature, seeds, "alone")
            for group, text, each in zip(groups, read, drawn, strict=True):
                agreed = [agreement(group.row, one.reply, text.rollouts[0].reply, judge) for one in group.rollouts]
                each.judged.extend(_with_advantages(group, agreed))
                rewards += agreed
        return [drawn], averaged([{"reward": reward, "unscored": reward is None} for reward in rewards])

    def loss(model: nn.Module, batch: list[_Drawn]) -> dict[str, Tensor]:
        (drawn,) = batch
        if settings.objective == "sft":
            (heard,) = _states(model, prompts.heard(drawn.row), [drawn.followed])
            return {"loss": -divergence.log_probs(head, heard, drawn.followed).sum()}
        with torch.no_grad(), as_teacher():
            (read,) = _states(network, prompts.typed(drawn.row), [drawn.followed])
        judged = [token for tokens, _ in drawn.judged for token in tokens]
        replies = [drawn.followed, *(tokens for tokens, _ in drawn.judged)]
        heard, *others = _states(model, prompts.heard(drawn.row), replies)
        apart = divergence.divergences(head, heard, read, reverse=settings.objective == "cord")
        if settings.objective == "forward-kl":
            return {"loss": apart.sum()}
        by_token = (divergence.token_weights(apart, settings.top_k, settings.alpha, settings.beta) * apart).sum()
        gains = apart.new_tensor([gain for _, gains in drawn.judged for gain in gains])
        likely = divergence.log_probs(head, torch.cat([heard[:0], *others]), judged)
        by_sequence = -(gains * likely).sum() / settings.group_size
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


def _with_advantages(group: Group, rewards: Sequence[float | None]) -> Iterator[tuple[list[int], list[float]]]:
    """The replies that have one. A token that the writer filled in gets none."""
    for rollout, gain in zip(group.rollouts, group_advantages(rewards, standardise=False), strict=True):
        if gain:
            yield group.written(rollout), [gain * chosen for chosen in group.chosen(rollout)]


def _states(model: nn.Module, prompt: Sequence[Token], replies: list[list[int]]) -> tuple[Tensor, ...]:
    """For each reply, the state before each of its tokens. They share one pass."""
    tree = Tree()
    tree.add(prompt)
    nodes = [node for reply in replies if reply for node, _ in tree.teach(Lesson(prompt, reply))]
    return torch.split(tree.states(model, nodes), [*map(len, replies)])
