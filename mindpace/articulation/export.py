"""Traces a voice's two networks into ONNX graphs. Arguments: the voice's folder, target folder."""

import inspect
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from mindpace.articulation.network import load_network
from mindpace.articulation.timing import POINTS, STEPS
from mindpace.errors import MindpaceError


def export(source: Path, target: Path) -> None:
    network = load_network(source)
    phonemes, speaker, by_phoneme = torch.ones(1, 7, dtype=torch.int64), torch.tensor([0]), torch.ones(3, 1, 7)
    owners, places = torch.zeros(1, 5, STEPS, dtype=torch.int64), torch.ones(1, 5, STEPS, 2)
    by_frame = (owners, places, *torch.ones(2, 1, 5, POINTS))
    _trace(network.prosody, (phonemes, speaker), target / "prosody.onnx")
    _trace(network.acoustics, (phonemes, speaker, *by_phoneme, *by_frame), target / "acoustics.onnx")


def _trace(network: nn.Module, inputs: tuple[Tensor, ...], path: Path) -> None:
    names = list(inspect.signature(network.forward).parameters)
    lengths = {name: [1] for name in names if name != "speaker"}
    torch.onnx.export(network, inputs, path, input_names=names, dynamic_axes=lengths, dynamo=False)


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]), Path(sys.argv[2]))
    except MindpaceError as error:
        sys.exit(str(error))
