"""Trains the adapter between the frozen encoder and the language model, and keeps ordinary talk as it was."""

import random
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from itertools import chain
from statistics import fmean

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mindpace.errors import MindpaceError
from mindpace.formulation.adapter import Adapter
from mindpace.formulation.checkpoint import SHIPPED, EarDesign, Lora
from mindpace.training.align import clips, lessons, traits
from mindpace.training.align.clips import Clip
from mindpace.training.brain import starting_checkpoint, starting_network
from mindpace.training.listening.build import ROWS, build
from mindpace.training.loop import fit
from mindpace.training.pace import mix
from mindpace.training.packing import Tree
from mindpace.training.rows import Row, read_rows
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings, Size


class Settings(LoopSettings):
    """An example, in `batch_size`, is a clip with all the questions about it."""

    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ears: EarDesign = EarDesign()
    lora: Lora | None = None
    """For a model that has none yet. One that it has stays frozen, so that it answers words exactly as before."""
    clips: int = Field(ge=1, le=100_000)
    """How many to make, without --data."""
    traits: LoopSettings
    """The first stage."""
    checks: int = Field(24, ge=0)
    """Validation clips that the language model answers at each checkpoint."""
    steadiness: float = Field(1.0, ge=0)
    """The weight of keeping ordinary requests' replies, and the judgement of their end, as they are without frames."""
    wordless: float = Field(0, ge=0, le=1)
    """The share of clips whose transcript is left out."""


TRAITS = LoopSettings(steps=900, batch_size=32, learning_rate=3e-3, weight_decay=0.1, checkpoint_every=300)
SIZES: dict[Size, Settings] = {
    "tiny": Settings(steps=3, batch_size=1, clips=4, checks=1, traits=LoopSettings(steps=10)),
    "cpu": Settings(
        lora=Lora(rank=8, alpha=16, first_layer=10),
        steps=160,
        batch_size=2,
        betas=(0.9, 0.99),
        precision="bf16",
        checkpoint_every=80,
        clips=4000,
        traits=TRAITS,
    ),
    "paper": Settings(
        base="Qwen/Qwen2.5-Omni-7B",
        steps=2000,
        batch_size=32,
        micro_batch_size=2,
        learning_rate=1e-4,
        precision="bf16",
        clips=50_000,
        traits=TRAITS,
        steadiness=0,  # Its frames carry words, so those of another request must matter.
        wordless=0.5,
    ),
}
STARTS = SHIPPED
ORDINARY = {"problem_count": 200, "toolsets": 12, "conversations": 700}


def train(run: Run[Settings]) -> None:
    settings = run.settings
    rows = _rows(run)
    network = starting_network(run, settings.base).requires_grad_(False)
    new_ears, new_lora = not network.description.ears, not network.description.lora and settings.lora
    design = network.description.ears or settings.ears
    network.add_ears(design.model_copy(update={"by_default": settings.ears.by_default}))
    if new_lora:
        network.add_lora(new_lora)
    assert network.ears
    with run.accelerator.main_process_first():
        examples = clips.gather([row for row in rows if row.split in (None, "train")], network.ears)
        checks = clips.gather([row for row in rows if row.split == "validation"], network.ears)

    adapter = network.ears.adapter.requires_grad_(True)
    if new_ears and isinstance(adapter, Adapter):
        known = traits.assign(examples)
        traits.standardise(adapter, examples)
        if known:
            traits.learn(run, adapter, known, examples, checks, settings.traits, words=settings.wordless < 1)
        traits.spell(adapter, known, network)
    elif isinstance(adapter, Adapter):
        adapter.listener.requires_grad_(False)  # The few clips of these batches would only make it forget.

    ordinary, held_out = (
        mix.build(**ORDINARY, random=random.Random(run.seed), held_out=held) for held in (False, True)
    )

    @torch.no_grad()
    def words_only(tree: Tree, nodes: list[int]) -> Tensor:
        with network.untouched() if new_lora else nullcontext():
            return tree.logits(network, nodes)

    def measure(model: nn.Module, batch: list[Clip], requests: list[Row]) -> dict[str, Tensor]:
        taught = []
        for clip in batch:
            request = random.choice(requests) if settings.steadiness else None
            taught.append(lessons.teach(network, clip, request, words=random.random() >= settings.wordless))
        return _losses(model, words_only, taught, settings.steadiness)

    def evaluate() -> dict[str, float]:
        figures, chosen = defaultdict(list), checks[: settings.checks]
        for start in range(0, len(chosen), size := settings.micro_batch_size or settings.batch_size):
            for name, value in measure(network, chosen[start : start + size], held_out).items():
                figures[name].append(value.item())
        return {name: fmean(values) for name, values in figures.items()}

    def loss(model: nn.Module, batch: list[Clip]) -> dict[str, Tensor]:
        return measure(model, batch, ordinary)

    fit(run, network, examples, loss, evaluate=evaluate, export=lambda: network.save(run.out))


def _losses(
    model: nn.Module, words_only: Callable[[Tree, list[int]], Tensor], batch: list[lessons.Taught], steadiness: float
) -> dict[str, Tensor]:
    """The answers and the ordinary requests share one pass, and each clip's frames."""
    tree, plain = Tree(), Tree()
    answers = [tree.teach(lesson) for taught in batch for lesson in taught.answers]
    ordinary = [taught.ordinary for taught in batch if taught.ordinary]
    heard = [node for each in ordinary for node in tree.add(each.heard)[-each.compared :]]
    read = [node for each in ordinary for node in plain.add(each.read)[-each.compared :]]
    nodes, labels = zip(*chain(*answers), strict=True)
    logits = tree.logits(model, [*nodes, *heard])
    answered, wanted = logits[: len(nodes)], torch.as_tensor(labels, device=logits.device)
    drift = logits.new_zeros(())
    if ordinary:
        now, before = logits[len(nodes) :].log_softmax(-1), words_only(plain, read).log_softmax(-1)
        drift = functional.kl_div(now, before, reduction="batchmean", log_target=True)
    exact = torch.stack([hits.all() for hits in torch.split(answered.argmax(-1) == wanted, [*map(len, answers)])])
    loss = functional.cross_entropy(answered, wanted) + steadiness * drift
    return {"loss": loss, "drift": drift, "exact": exact.float().mean()}


def _rows(run: Run[Settings]) -> list[Row]:
    source = run.data or run.out / "data"
    with run.accelerator.main_process_first():
        if not run.data and not (source / ROWS).exists():
            starting_checkpoint(run, run.settings.base).fetch_base()  # A wrong name fails before the long build.
            count = run.settings.clips
            build(source, {"train": count, "validation": max(1, count // 20), "test": count // 20}, run.seed)
    rows = read_rows(source, check=clips.check)
    if not any(row.split in (None, "train") for row in rows):
        raise MindpaceError(f"{source} has no rows for training")
    return rows
