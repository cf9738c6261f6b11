"""Converts a language model, with its LoRA, to a quantised ONNX graph. Arguments: model, precision, target folder.

The graph takes embeddings, their positions and an attention bias, so that two lanes can share a pass. It computes
logits only at the offsets that its `wanted` input names.
"""

import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info

from mindpace.errors import MindpaceError
from mindpace.formulation.chat import read_template
from mindpace.formulation.checkpoint import find
from mindpace.formulation.network import Network

OPTIONS = {"int8": ["block_size=64"], "int4": ["block_size=32"]}
POSITIONS, BIAS = 9, 10  # Among GroupQueryAttention's inputs.


def export(name: str, precision: str, target: Path) -> None:
    scratch = target / "scratch"
    source = _plain_weights(Network(find(name)), scratch, target)
    sys.argv = ["builder", "-i", str(source), "-o", str(target), "-c", str(scratch), "-p", precision, "-e", "cpu"]
    sys.argv += ["--extra_options", *OPTIONS[precision], "exclude_embeds=true", "hf_token=false"]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    shutil.rmtree(scratch, ignore_errors=True)
    model = onnx.load(target / "model.onnx", load_external_data=False)
    _select_logits(model.graph)
    _allow_lanes(model.graph)
    onnx.save(model, target / "model.onnx")


def _plain_weights(network: Network, scratch: Path, target: Path) -> Path:
    """Save what the graph leaves out, and give a folder that the builder can read."""
    (target / "chat.json").write_text(json.dumps(read_template(network.source)))
    np.save(target / "embeddings.npy", network.language_model.get_input_embeddings().weight.numpy())
    if not network.description.lora:
        return network.source
    shutil.copytree(network.source, scratch, ignore=shutil.ignore_patterns("model*", "onnx", "runs"))
    network.merged().save_pretrained(scratch)
    return scratch


def _select_logits(graph: onnx.GraphProto) -> None:
    index, head = next((index, node) for index, node in enumerate(graph.node) if node.name.startswith("/lm_head/"))
    select = make_node("Gather", [head.input[0], "wanted"], ["wanted_states"], axis=1)
    head.input[0] = "wanted_states"
    graph.node.insert(index, select)
    graph.input.append(make_tensor_value_info("wanted", TensorProto.INT64, ["wanted_length"]))
    graph.output[0].type.tensor_type.shape.dim[1].dim_param = "wanted_length"


def _allow_lanes(graph: onnx.GraphProto) -> None:
    for node in graph.node:
        if node.op_type == "GroupQueryAttention":
            node.input.extend([""] * (BIAS + 1 - len(node.input)))
            node.input[POSITIONS], node.input[BIAS] = "positions", "bias"
    graph.input.append(make_tensor_value_info("positions", TensorProto.INT64, [1, "new"]))
    graph.input.append(make_tensor_value_info("bias", TensorProto.FLOAT, [1, 1, "new", "slots"]))


if __name__ == "__main__":
    try:
        export(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except MindpaceError as error:
        sys.exit(str(error))
