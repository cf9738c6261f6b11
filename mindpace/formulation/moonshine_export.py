"""Converts Moonshine's published ONNX files to three int8 graphs. Arguments: source folder, target folder."""

import sys
import tempfile
from pathlib import Path

import onnx
import onnxruntime as ort
from onnxruntime.quantization import QuantType, quantize_dynamic


def export(source: Path, target: Path) -> None:
    merged = onnx.load(source / "onnx/decoder_model_merged.onnx")
    branches = {attribute.name: attribute.g for attribute in merged.graph.node[0].attribute}
    _quantise(onnx.load(source / "onnx/encoder_model.onnx"), target / "encoder.onnx")
    _quantise(_standalone(merged, branches["else_branch"]), target / "check.onnx")
    _quantise(_standalone(merged, branches["then_branch"]), target / "step.onnx")


def _standalone(merged: onnx.ModelProto, branch: onnx.GraphProto) -> onnx.ModelProto:
    """Inside the merged graph's `If`, the output projection (a third of the weights) escapes quantisation."""
    used = {name for node in branch.node for name in node.input}
    inputs = [value for value in merged.graph.input if value.name in used]
    weights = [weight for weight in [*merged.graph.initializer, *branch.initializer] if weight.name in used]
    graph = onnx.helper.make_graph(branch.node, branch.name, inputs, branch.output, weights)
    return onnx.helper.make_model(graph, opset_imports=merged.opset_import, ir_version=merged.ir_version)


def _quantise(model: onnx.ModelProto, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{scratch}/folded.onnx"
        ort.InferenceSession(model.SerializeToString(), options)
        quantize_dynamic(
            options.optimized_model_filepath,
            target,
            op_types_to_quantize=["MatMul"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # Full-range weights overflow on processors without VNNI.
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
