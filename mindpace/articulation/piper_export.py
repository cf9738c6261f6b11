"""Splits a Piper voice into a planner and a vocoder. Arguments: the voice's .onnx file, target folder."""

import shutil
import sys
from pathlib import Path

import onnx


def export(source: Path, target: Path) -> None:
    model = onnx.load(source)
    frames = next(node.input[0] for node in model.graph.node if "dec.conv_pre.weight" in node.input)
    durations = next(node.output[0] for node in model.graph.node if node.op_type == "Ceil")
    for name in (frames, durations):
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 3))
    extractor = onnx.utils.Extractor(model)
    inputs = [value.name for value in model.graph.input]
    onnx.save(extractor.extract_model(inputs, [frames, durations]), target / "planner.onnx")
    onnx.save(extractor.extract_model([frames], ["output"]), target / "vocoder.onnx")
    shutil.copyfile(f"{source}.json", target / "voice.json")


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
