"""A small recipe in two stages, with dropout, noise, a buffer and a frozen layer. Run it as `mindpace` is run."""

import os
import random
import signal
import sys

import numpy as np
import torch
from pydantic import BaseModel
from torch import nn

from mindpace import checkpoints
from mindpace.errors import MindpaceError
from mindpace.training import state
from mindpace.training.loop import fit
from mindpace.training.settings import LoopSettings


class Shape(BaseModel):
    width: int = 16


class Settings(LoopSettings):
    network: Shape = Shape()
    noisy: bool = True
    poisoned_call: int | None = None


SIZES = {
    size: Settings(steps=steps, batch_size=8, learning_rate=0.03, log_every=3, checkpoint_every=10, threads=1)
    for size, steps in (("tiny", 20), ("cpu", 30))
}


def train(run):
    if run.data:
        raise MindpaceError("the toy takes no data")
    settings, width, calls = run.settings, run.settings.network.width, 0
    noise = [nn.BatchNorm1d(width), nn.Dropout(0.1)] if settings.noisy else []
    model = nn.Sequential(nn.Linear(2, width).requires_grad_(False), *noise, nn.Linear(width, 1))
    points = torch.randn(60, 2).to(run.device)

    def error(model, rows):
        return (model(rows)[:, 0] - rows[:, 0] + 2 * rows[:, 1]).square().mean()

    def loss(model, rows):
        nonlocal calls
        calls += 1
        if str(calls) == os.environ.get("KILL_AT_CALL"):
            os.kill(os.getpid(), signal.SIGKILL)
        scale = 1 + 0.01 * (random.random() + np.random.rand()) * settings.noisy
        return {"loss": error(model, torch.stack(rows) * scale) * (np.nan if calls == settings.poisoned_call else 1)}

    for stage in ("first", "second"):
        fit(
            run,
            model,
            list(points[:50]),
            loss,
            evaluate=lambda: {"loss": error(model, points[50:])},
            export=lambda: checkpoints.save(run.out, "toy", 1, {"width": width}, state.as_arrays(model)),
            stage=stage,
        )


if __name__ == "__main__":
    from mindpace.cli import main
    from mindpace.training.recipes import RECIPES

    RECIPES["toy"] = "__main__"
    sys.exit(main())
