"""All that a stage needs to go on from a step, in one safetensors file, so that one rename replaces it.

The random state is the seed and the step, since the loop derives each step's random numbers and batch from those.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from mindpace import atomic, checkpoints
from mindpace.errors import MindpaceError

KIND, VERSION = "training checkpoint", 1
HEADER = "mindpace"


def as_arrays(model: nn.Module, dtype: DTypeLike = np.float32) -> dict[str, NDArray[Any]]:
    """A model's tensors as `checkpoints.save` takes them. Only the floating-point ones take `dtype`."""
    return {
        name: tensor.cpu().float().numpy().astype(dtype) if tensor.is_floating_point() else tensor.cpu().numpy()
        for name, tensor in model.state_dict().items()
    }


def save(path: Path, model: nn.Module, optimiser: Optimizer, step: int) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in _changing(model).items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
    header = {HEADER: checkpoints.describe(KIND, VERSION, {"step": step})}
    with atomic.replacing(path) as scratch:
        try:
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, scratch, header)
        except SafetensorError as error:
            raise MindpaceError(f"cannot write {path}: {error}") from error


def restore(path: Path, model: nn.Module, optimiser: Optimizer) -> int:
    """The step that the file was saved after; 0 if there is no file."""
    if not path.exists():
        return 0
    try:
        with safe_open(path, "pt") as file:
            header = checkpoints.read_description((file.metadata() or {}).get(HEADER, ""), KIND, VERSION, source=path)
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise MindpaceError(f"{path} is damaged: {error}") from error
    weights: dict[str, Tensor] = {}
    moments: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        match key.split("/", 1):
            case ["model", name]:
                weights[name] = tensor
            case ["optimiser", place]:
                index, name = place.split("/")
                moments.setdefault(int(index), {})[name] = tensor.clone()
    if _shapes(weights) != _shapes(_changing(model)):
        raise MindpaceError(f"{path} holds another network than the one that this run builds")
    model.load_state_dict(weights, strict=False)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return int(header["step"])


def _changing(model: nn.Module) -> dict[str, Tensor]:
    """Frozen weights are left out: the recipe loads those again, and they may be most of the model."""
    trained = {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}
    stored = model.state_dict()
    return trained | {name: buffer for name, buffer in model.named_buffers() if name in stored}


def _shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
