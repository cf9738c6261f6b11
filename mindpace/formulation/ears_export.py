"""Traces a checkpoint's encoder and adapter into one ONNX graph. Arguments: the checkpoint, target folder."""

import sys
from pathlib import Path

import torch

from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.formulation.ears import BLOCK
from mindpace.formulation.network import Network


def export(name: str, target: Path) -> None:
    network = Network(find(name), torch.bfloat16)  # Its language model only proves that the adapter is its own.
    assert network.ears and network.description.ears
    inputs = (torch.zeros(BLOCK), torch.zeros(1, 1, network.description.ears.width))
    names, lengths = ["audio", "state"], {"audio": [0]}
    torch.onnx.export(network.ears, inputs, target / "ears.onnx", input_names=names, dynamic_axes=lengths, dynamo=False)


if __name__ == "__main__":
    try:
        export(sys.argv[1], Path(sys.argv[2]))
    except MindpaceError as error:
        sys.exit(str(error))
