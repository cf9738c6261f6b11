"""The two stages that learn from traces. An example is a question with its traces, which share one pass."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from mindpace.errors import MindpaceError
from mindpace.formulation.network import Network
from mindpace.training.brain import exporter
from mindpace.training.joint import Lessons
from mindpace.training.llt.items import Item, Trace, answered
from mindpace.training.loop import fit
from mindpace.training.losses import dpo_loss
from mindpace.training.packing import summed_log_probs
from mindpace.training.policy.optimise import Reference
from mindpace.training.progress import Figures, averaged
from mindpace.training.rows import Row
from mindpace.training.run import AnyRun
from mindpace.training.settings import LoopSettings
from mindpace.training.tuning import check_length

Pair = Literal["short", "refined", "corrected", "brief"]
PAIRS: dict[Pair, tuple[Trace, Trace]] = {
    "short": ("short", "wrong"),
    "refined": ("refined", "wrong"),
    "corrected": ("corrected", "wrong"),
    "brief": ("short", "refined"),
}
"""The winner and the loser."""

Example = dict[Trace, Row]
Examples = tuple[list[Example], list[Example]]
"""For training, and held out."""
Measure = Callable[[nn.Module, list[Example]], dict[str, Tensor]]


class TraceSettings(LoopSettings):
    micro_batch_size: int | None = Field(2, ge=1)
    questions: int | None = Field(None, ge=1)
    """At most so many are learnt from."""
    checks: int = Field(24, ge=0)
    """Validation questions that are measured at each checkpoint."""


class SftSettings(TraceSettings):
    traces: tuple[Literal["short", "refined", "corrected"], ...] = Field(("short", "refined"), min_length=1)

    def wanted(self, has: set[Trace]) -> set[Trace]:
        return has.intersection(self.traces)


class DpoSettings(TraceSettings):
    pairs: tuple[Pair, ...] = Field(("short", "refined", "corrected"), min_length=1)
    beta: float = Field(0.2, gt=0)
    sft_weight: float = Field(1.0, ge=0)

    def wanted(self, has: set[Trace]) -> set[Trace]:
        return {trace for pair in self.pairs if has.issuperset(PAIRS[pair]) for trace in PAIRS[pair]}


def examples(network: Network, items: Sequence[Item], settings: SftSettings | DpoSettings, seed: int) -> Examples:
    found: dict[str, list[Example]] = {"train": [], "validation": []}
    too_long = 0
    for item in items:
        rows = {name: answered(item.row, turn) for name, turn in item.traces.items()}
        fitting = {name for name, row in rows.items() if _fits(network, row)}
        too_long += len(rows) - len(fitting)
        if wanted := settings.wanted(fitting):
            found[item.row.split or "train"].append({name: row for name, row in rows.items() if name in wanted})
    if too_long:
        print(f"{too_long} traces are too long for the model, and are left out")
    train = found["train"]
    count = min(len(train), settings.questions or len(train))
    return Random(seed).sample(train, count), found["validation"][: settings.checks]


def sft(run: AnyRun, network: Network, given: Examples, settings: SftSettings) -> None:
    lessons = _lessons(run, network, given)

    def measure(model: nn.Module, batch: list[Example]) -> dict[str, Tensor]:
        scored = _scored(model, lessons, batch)
        means = [torch.stack([-total / tokens for total, tokens in each.values()]).mean() for each in scored]
        return {"loss": torch.stack(means).mean()}

    _fit(run, network, given, measure, settings, "sft")


def dpo(run: AnyRun, network: Network, given: Examples, settings: DpoSettings) -> None:
    """The reference is the network as it is now, with its adapter."""
    lessons, reference = _lessons(run, network, given), Reference(network)

    def measure(model: nn.Module, batch: list[Example]) -> dict[str, Tensor]:
        with reference.in_use():
            anchors = _scored(network, lessons, batch)
        each = [preference(*both, settings) for both in zip(_scored(model, lessons, batch), anchors, strict=True)]
        return {name: torch.stack([figures[name] for figures in each]).mean() for name in each[0]}

    _fit(run, network, given, measure, settings, "dpo")


Scored = dict[Trace, tuple[Tensor, int]]
"""Each trace's summed log-probability, and its number of tokens."""


def preference(now: Scored, before: Scored, settings: DpoSettings) -> dict[str, Tensor]:
    """Means over one question's pairs."""
    winners, losers = zip(*(PAIRS[pair] for pair in settings.pairs if now.keys() >= {*PAIRS[pair]}), strict=True)
    won, lost, won_before, lost_before = (
        torch.stack([scored[name][0] for name in side]) for scored in (now, before) for side in (winners, losers)
    )
    contrast = dpo_loss(won, lost, won_before, lost_before, settings.beta).mean()
    imitation = -(won / won.new_tensor([now[name][1] for name in winners])).mean()
    preferred = (won - won_before > lost - lost_before).float().mean()
    return {"loss": contrast + settings.sft_weight * imitation, "dpo": contrast, "preferred": preferred}


def _fits(network: Network, row: Row) -> bool:
    try:
        check_length(network, row)
    except MindpaceError:
        return False
    return True


def _lessons(run: AnyRun, network: Network, given: Examples) -> Lessons:
    return Lessons(run, network, [next(iter(example.values())) for part in given for example in part])


def _scored(model: nn.Module, lessons: Lessons, batch: list[Example]) -> list[Scored]:
    taught = lessons([row for example in batch for row in example.values()])
    found = zip(summed_log_probs(model, taught), (len(lesson.learnt) for lesson in taught), strict=True)
    return [{name: next(found) for name in example} for example in batch]


def _fit(run: AnyRun, network: Network, given: Examples, measure: Measure, settings: LoopSettings, stage: str) -> None:
    train, held_out = given

    def evaluate() -> Figures:
        return averaged([{key: value.item() for key, value in measure(network, [each]).items()} for each in held_out])

    export = exporter(run, network, stage)
    fit(run, network, train, measure, evaluate=evaluate, export=export, stage=stage, settings=settings)
