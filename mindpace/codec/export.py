"""Traces a codec's decoder and quantiser into ONNX graphs. Arguments: codec, target folder, "int8" or "fp32"."""

import dataclasses
import io
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from mindpace.codec.interface import State
from mindpace.codec.network import Decoder, TransposedConv
from mindpace.codec.onnx_tuning import expand_elus, round_weights
from mindpace.codec.pretrained import read, streaming_decoder
from mindpace.errors import MindpaceError


class _Flat(nn.Module):
    """The decoder with its state spread over the graph's inputs and outputs."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, codes: Tensor, position: Tensor, tails: list[Tensor], rings: list[Tensor]) -> list[Tensor]:
        audio, run = self.decoder(codes, State(position, tails, rings))
        return [audio, *run.tails, *run.entries]


def export(decoder: Decoder, target: Path, int8: bool) -> None:
    layout, state = decoder.layout, decoder.init_state(batch=2)
    codes = torch.zeros(2, layout.codebooks, layout.step_frames, dtype=torch.int64)
    axes = {"codes": [0, 1, 2], "position": [0]}
    axes |= {f"tail_{index}": [0] for index in range(len(state.tails))}
    axes |= {f"ring_{index}": [0, 2] for index in range(len(state.rings))}
    network = _trace(_Flat(decoder), (codes, state.position, state.tails, state.rings), axes)
    quantiser = _trace(decoder.quantiser, (torch.zeros(2, 3, layout.latent_width),), {"latents": [0, 1]})
    expand_elus(network)
    if int8:
        # Up to the first transposed convolution, a frame is a row or two against nine tenths of the weights, so memory
        # sets the pace. After it arithmetic does, fp32 is as quick, and rounding would be heard most.
        last = next(index for index, layer in enumerate(decoder.layers) if isinstance(layer, TransposedConv))
        round_weights(network, scopes=tuple(f"/decoder/layers.{index}/" for index in range(last + 1)))
        round_weights(quantiser, scopes=("/",))
    onnx.save(network, target / "decoder.onnx")
    onnx.save(quantiser, target / "quantiser.onnx")
    (target / "layout.json").write_text(json.dumps(dataclasses.asdict(layout)))


def _trace(module: nn.Module, example: tuple[Any, ...], axes: dict[str, list[int]]) -> onnx.ModelProto:
    """The tracing exporter is deprecated, but takes seconds of the first start and keeps an LSTM's length free."""
    free = {name: {axis: f"{name}_{axis}" for axis in each} for name, each in axes.items()}
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), example, file, input_names=list(axes), dynamic_axes=free, dynamo=False)
    return onnx.load_from_string(file.getvalue())


if __name__ == "__main__":
    try:
        export(streaming_decoder(read(sys.argv[1])), Path(sys.argv[2]), int8=sys.argv[3] == "int8")
    except MindpaceError as error:
        sys.exit(str(error))
