"""Traces a checkpoint's encoder and adapter into one ONNX graph. Arguments: the checkpoint, target folder."""

import sys
from pathlib import Path

import torch

from mindpace.errors import MindpaceError
from mindpace.formulation.adapter import Adapter
from mindpace.formulation.checkpoint import find
from mindpace.formulation.ears import BLOCK
from mindpace.formulation.network import Network


def export(name: str, target: Path) -> None:
    network = Network(find(name), torch.bfloat16)  # Its language model only proves that the adapter is its own.
    if not (network.ears and isinstance(network.ears.adapter, Adapter)):
        raise MindpaceError("its ears have no ONNX form; use --precision fp32 or bf16")
    inputs = (torch.zeros(BLOCK), network.ears.adapter.listener.blank())
    names, lengths = ["audio", "state"], {"audio": [0]}
    torch.onnx.export(network.ears, inputs, target / "ears.onnx", input_names=names, dynamic_axes=lengths, dynamo=False)


if __name__ == "__main__":
    try:
        export(sys.argv[1], Path(sys.argv[2]))
    except MindpaceError as error:
        sys.exit(str(error))
