"""The formulation brain that a recipe starts from."""

from typing import Any

import torch

from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import Checkpoint, find
from mindpace.formulation.network import Network
from mindpace.training.run import Run


def starting_checkpoint(run: Run[Any], default: str) -> Checkpoint:
    """That of `--from`, else `--model`, else the recipe's own."""
    checkpoint = find(str(run.start or run.model or default))
    if run.start and checkpoint.folder is None:
        raise MindpaceError(f"--from {run.start} is not a folder that `mindpace train` wrote")
    if run.start and run.model and find(run.model).description.base != checkpoint.description.base:
        raise MindpaceError(f"{run.start} was trained on {checkpoint.description.base}, not on {run.model}")
    return checkpoint


def starting_network(run: Run[Any], default: str) -> Network:
    checkpoint = starting_checkpoint(run, default)
    dtype = torch.bfloat16 if run.settings.precision == "bf16" else torch.float32
    # On a CPU, the fused attention's backward pass takes twice as long as the plain one's.
    return Network(checkpoint, dtype, "eager" if run.device.type == "cpu" else "sdpa").to(run.device)
