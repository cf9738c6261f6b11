"""The language model in torch, unquantised: for a GPU, and for architectures that have no ONNX form."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import DynamicCache

from mindpace.core.conversation import Token
from mindpace.errors import MindpaceError
from mindpace.formulation import architecture
from mindpace.formulation.checkpoint import Checkpoint
from mindpace.formulation.language_model import Logits, Mask
from mindpace.formulation.network import Network

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


@contextmanager
def loading(checkpoint: Checkpoint) -> Iterator[None]:
    """Names the model in what goes wrong while transformers reads it."""
    try:
        yield
    except MindpaceError:
        raise
    except Exception as error:  # Its faults, and those of the libraries beneath it, share no base.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise MindpaceError(f"model {checkpoint.name!r} could not be loaded: {reason}") from error


class TorchModel:
    def __init__(self, checkpoint: Checkpoint, threads: int, precision: str = "fp32", device: str = "cpu") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise MindpaceError("device 'cuda' needs a GPU and a build of torch for CUDA")
        torch.set_num_threads(threads)
        with loading(checkpoint):
            self.network = Network(checkpoint, DTYPES[precision])
        self.chat, self.capacity = self.network.chat, self.network.capacity
        architecture.check_lanes(self.network.merged().config, self.capacity)
        self.network.to(device).eval()

    def new_memory(self) -> "TorchMemory":
        return TorchMemory(self.network)


class LearningModel:
    """A network in training, as a back end. Each new memory meets its weights as they are then."""

    def __init__(self, network: Network) -> None:
        self.network, self.chat, self.capacity = network, network.chat, network.capacity
        architecture.check_lanes(network.language_model.config, self.capacity)

    def new_memory(self) -> "TorchMemory":
        return TorchMemory(self.network)


class TorchMemory:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._past: Any = DynamicCache()  # Without the model's config, no layer drops slots for a sliding window.

    @torch.inference_mode()
    def forward(
        self, tokens: Sequence[Token], positions: Sequence[int], visible: Mask, wanted: Sequence[int]
    ) -> Logits:
        self._keep(slice(visible.shape[1] - len(tokens)))
        logits: Logits = self._network(tokens, positions, visible, wanted, self._past).cpu().numpy()
        return logits

    @torch.inference_mode()
    def move(self, slots: Sequence[int], start: int) -> None:
        self._keep([*range(start), *slots])

    def close(self) -> None:
        del self._past

    def _keep(self, slots: slice | list[int]) -> None:
        for layer in self._past.layers:
            layer.keys, layer.values = layer.keys[..., slots, :], layer.values[..., slots, :]
