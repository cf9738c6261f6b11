"""The training loop. A recipe brings the model, the examples and the loss."""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Generic, TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, set_seed
from torch import Tensor, nn

from mindpace.errors import MindpaceError
from mindpace.training import journal, state
from mindpace.training.batches import batches
from mindpace.training.precision import autocast, dtype_for
from mindpace.training.progress import Figures, StageLog, averaged
from mindpace.training.run import Run
from mindpace.training.settings import LoopSettings

Example = TypeVar("Example")


def fit(
    run: Run[Any],
    model: nn.Module,
    examples: Sequence[Example],
    loss: Callable[[nn.Module, list[Any]], Mapping[str, Tensor]],
    *,
    evaluate: Callable[[], Mapping[str, float]],
    export: Callable[[], None] | None = None,
    length: Callable[[Example], int] | None = None,
    explore: Callable[[list[Example], list[int]], tuple[Sequence[list[Any]], Figures]] | None = None,
    stage: str = "train",
    settings: LoopSettings | None = None,
) -> None:
    """Train `model` in place, going on from this stage's checkpoint if it has one.

    `loss` gives means over its examples: "loss" is minimised, and all are logged. At each checkpoint, `evaluate` gives
    held-out figures and `export` writes what serving loads. With `length`, a batch holds examples of like length.
    `explore` takes this process's share of a batch, and a seed for each example. It gives what `loss` gets instead, as
    one list for each of the step's updates, and figures to log.
    """
    settings, accelerator = settings or run.settings, run.accelerator
    if min(len(examples), settings.batch_size) < accelerator.num_processes:
        raise MindpaceError(f"too few examples for each process to get one: {len(examples)} in all")
    learner = _Learner(accelerator, model, loss, settings)
    checkpoint = run.out / "checkpoints" / f"{stage}.safetensors"
    saved = state.restore(checkpoint, model, learner.optimiser)
    if 0 < saved < settings.steps and (later := journal.read(run.out)[-1:]) and later[0]["stage"] != stage:
        raise MindpaceError(f"{later[0]['stage']} was built on {saved} steps of {stage}, so they cannot be added to")
    lengths = [length(example) for example in examples] if length else None
    order = batches(len(examples), settings.batch_size, _seed(run.seed, stage), skip=saved, lengths=lengths)

    def require_finite(what: str, values: Iterable[float], step: int) -> None:
        if not all(map(math.isfinite, values)):
            kept = f"the checkpoint of step {saved} is intact" if saved else "there was no checkpoint yet"
            raise MindpaceError(f"{what} is not finite at step {step} of {stage}; {kept}. Try a lower learning_rate")

    def held_out(step: int) -> Figures:
        set_seed(_seed(run.seed, stage, "held out"))  # The same draws each time, so that only the model differs.
        model.eval()
        with torch.no_grad():
            figures = {journal.HELD_OUT + name: float(value) for name, value in evaluate().items()}
        require_finite("a held-out figure", figures.values(), step)
        return figures

    with StageLog(run, stage, settings.steps, saved) as log:
        if not saved:
            log.write(0, held_out(0))
        for step in range(saved + 1, settings.steps + 1):
            set_seed(_seed(run.seed, stage, step, accelerator.process_index))
            batch = next(order)
            indices = batch[accelerator.process_index :: accelerator.num_processes]
            mine, seeds = [examples[at] for at in indices], [_seed(run.seed, stage, step, "draw", at) for at in indices]
            updates, found = explore(mine, seeds) if explore else ([mine], {})
            share = len(mine) / len(batch) * accelerator.num_processes  # Processes are averaged.
            figures = averaged([learner.update(each, share, learning_rate(settings, step)) for each in updates])
            require_finite("the loss or its gradient", figures.values(), step)
            log.add(step, figures | (averaged(gather_object([found])) if explore else {}))
            if step % settings.checkpoint_every == 0 or step == settings.steps:
                require_finite("a weight", (weight.detach().abs().max().item() for weight in learner.weights), step)
                log.write(step, held_out(step))
                if accelerator.is_main_process:
                    if export:
                        export()
                    journal.plot(run.out)
                    state.save(checkpoint, model, learner.optimiser, step)  # Last: a resume redoes all after it.
                saved = step
            elif step % settings.log_every == 0:
                log.write(step, {})
    model.eval()
    accelerator.wait_for_everyone()
    accelerator.free_memory()


def learning_rate(settings: LoopSettings, step: int) -> float:
    """Steps count from 1. The rate rises in a line, then falls on a cosine that ends just after the last step."""
    rising = round(settings.warmup * settings.steps)
    if step <= rising:
        return settings.learning_rate * step / rising
    left = (1 + math.cos(math.pi * (step - rising - 1) / (settings.steps - rising))) / 2
    return settings.learning_rate * (settings.final_rate + (1 - settings.final_rate) * left)


def _seed(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode())


class _Learner(Generic[Example]):
    """Takes optimiser steps. However a batch is split over processes and passes, its gradient is the same."""

    def __init__(
        self,
        accelerator: Accelerator,
        model: nn.Module,
        loss: Callable[[nn.Module, list[Example]], Mapping[str, Tensor]],
        settings: LoopSettings,
    ) -> None:
        self._accelerator = accelerator
        self._loss = loss
        self._settings = settings
        self._model = accelerator.prepare(model)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in self.weights if weight.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [weight for weight in self.weights if weight.ndim <= 1], "weight_decay": 0},
        ]
        self.optimiser = accelerator.prepare(torch.optim.AdamW(groups, betas=settings.betas, fused=True))

    def update(self, mine: list[Example], weight: float, rate: float) -> Figures:
        accelerator, settings = self._accelerator, self._settings
        size = settings.micro_batch_size or len(mine)
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=accelerator.device))
        self._model.train()
        for start in range(0, len(mine), size):
            part = mine[start : start + size]
            share = len(part) / len(mine) * weight
            with accelerator.no_sync(self._model) if start + size < len(mine) else nullcontext():
                with autocast(accelerator.device.type, dtype_for(settings, accelerator.device.type)):
                    means = self._loss(self._model, part)
                accelerator.backward(means["loss"] * share)
            for name, mean in means.items():
                totals[name] += mean.detach() * share
        norm = accelerator.clip_grad_norm_(self.weights, settings.clip)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()
        self._model.eval()
        figures = {name: accelerator.reduce(total, "mean").item() for name, total in totals.items()}
        return figures | {"gradient_norm": norm.item(), "learning_rate": rate}
