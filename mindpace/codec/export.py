"""Traces a codec's decoder and quantiser into ONNX graphs. Arguments: codec, target folder, "int8" or "fp32"."""

import dataclasses
import io
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn

from mindpace.codec.interface import Floats, State
from mindpace.codec.network import Decoder, TransposedConv
from mindpace.codec.pretrained import read, streaming_decoder
from mindpace.errors import MindpaceError

BLOCK = 32  # Weights that share a scale. ONNX Runtime rounds the activations in the same blocks, row by row.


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
    if int8:
        # Up to the first transposed convolution, a frame is a row or two against nine tenths of the weights, so memory
        # sets the pace. After it arithmetic does, fp32 is as quick, and rounding would be heard most.
        last = next(index for index, layer in enumerate(decoder.layers) if isinstance(layer, TransposedConv))
        _round_weights(network, scopes=tuple(f"/decoder/layers.{index}/" for index in range(last + 1)))
        _round_weights(quantiser, scopes=("/",))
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


def _round_weights(model: onnx.ModelProto, scopes: tuple[str, ...]) -> None:
    """The matrices of the modules in `scopes` become int8, and all codebooks fp16."""
    graph = model.graph
    matrices = {weight.name: weight for weight in graph.initializer if len(weight.dims) == 2}
    nodes, added = [], {}
    for node in graph.node:
        if node.op_type == "MatMul" and node.name.startswith(scopes) and (name := node.input[1]) in matrices:
            inputs, outputs = matrices[name].dims
            added[f"{name}.int8"], added[f"{name}.scales"] = _in_blocks(numpy_helper.to_array(matrices[name]).T)
            arguments = [node.input[0], f"{name}.int8", f"{name}.scales"]
            # Unlike the u8s8 MatMulInteger, this neither saturates without VNNI nor shares a scale between slots.
            settings: dict[str, Any] = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
            nodes.append(helper.make_node("MatMulNBits", arguments, node.output, domain="com.microsoft", **settings))
        elif node.op_type == "Gather" and (name := node.input[0]) in matrices:
            added[f"{name}.fp16"] = numpy_helper.to_array(matrices[name]).astype(np.float16)
            rows = f"{node.output[0]}.fp16"
            nodes.append(helper.make_node("Gather", [f"{name}.fp16", node.input[1]], [rows]))
            nodes.append(helper.make_node("Cast", [rows], node.output, to=onnx.TensorProto.FLOAT))
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    weights = [weight for weight in graph.initializer if weight.name in used]
    weights += [numpy_helper.from_array(array, name) for name, array in added.items()]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, weights))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _in_blocks(weight: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
    """[outputs, inputs] as bytes around 128 [outputs, blocks, BLOCK], and their scales [outputs, blocks]."""
    blocks = np.pad(weight, [(0, 0), (0, -weight.shape[1] % BLOCK)]).reshape(len(weight), -1, BLOCK)
    scales = np.maximum(np.abs(blocks).max(2) / 127, np.finfo(np.float32).tiny)
    return (np.rint(blocks / scales[:, :, None]) + 128).astype(np.uint8), scales


if __name__ == "__main__":
    try:
        export(streaming_decoder(read(sys.argv[1])), Path(sys.argv[2]), int8=sys.argv[3] == "int8")
    except MindpaceError as error:
        sys.exit(str(error))
