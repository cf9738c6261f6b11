"""Rewrites that make a traced graph quicker in ONNX Runtime."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from mindpace.codec.interface import Floats

BLOCK = 32  # Weights that share a scale. ONNX Runtime rounds the activations in the same blocks, row by row.


def expand_elus(model: onnx.ModelProto) -> None:
    """`Elu` runs a value at a time. max(x, exp(min(x, 0)) - 1) is four vector passes, in a third of the time."""
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Elu":
            (x,), (y,) = node.input, node.output
            nodes += [
                helper.make_node("Min", [x, "zero"], [f"{y}.below"]),
                helper.make_node("Exp", [f"{y}.below"], [f"{y}.exp"]),
                helper.make_node("Sub", [f"{y}.exp", "one"], [f"{y}.curve"]),
                helper.make_node("Max", [x, f"{y}.curve"], [y]),
            ]
        else:
            nodes.append(node)
    _rebuild(model, nodes, {"zero": np.array(0, np.float32), "one": np.array(1, np.float32)})


def round_weights(model: onnx.ModelProto, scopes: tuple[str, ...]) -> None:
    """The matrices of the modules in `scopes` become int8, and all codebooks fp16."""
    matrices = {weight.name: weight for weight in model.graph.initializer if len(weight.dims) == 2}
    nodes, added = [], {}
    for node in model.graph.node:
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
    _rebuild(model, nodes, added)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _in_blocks(weight: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
    """[outputs, inputs] as bytes around 128 [outputs, blocks, BLOCK], and their scales [outputs, blocks]."""
    blocks = np.pad(weight, [(0, 0), (0, -weight.shape[1] % BLOCK)]).reshape(len(weight), -1, BLOCK)
    scales = np.maximum(np.abs(blocks).max(2) / 127, np.finfo(np.float32).tiny)
    return (np.rint(blocks / scales[:, :, None]) + 128).astype(np.uint8), scales


def _rebuild(model: onnx.ModelProto, nodes: list[onnx.NodeProto], added: dict[str, NDArray[Any]]) -> None:
    graph, used = model.graph, {name for node in nodes for name in node.input}
    weights = [weight for weight in graph.initializer if weight.name in used]
    weights += [numpy_helper.from_array(array, name) for name, array in added.items()]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, weights))
