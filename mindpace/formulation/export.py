"""Converts a transformers language model to an int8 ONNX graph. Arguments: source folder, target folder.

The graph takes embeddings, and computes logits only at the positions that its `wanted` input names.
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
from transformers import AutoModelForCausalLM, AutoTokenizer


def export(source: Path, target: Path) -> None:
    _save_chat_format(source, target)
    _save_embeddings(source, target)
    sys.argv = ["builder", "-i", str(source), "-o", str(target), "-c", str(target / "scratch"), "-p", "int8"]
    sys.argv += ["-e", "cpu", "--extra_options", "block_size=64", "exclude_embeds=true", "hf_token=false"]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    _select_logits(target / "model.onnx")


def _save_chat_format(source: Path, target: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(source)
    if not tokenizer.chat_template:
        sys.exit("it has no chat template; use an instruction-tuned model")
    chat = {"template": tokenizer.get_chat_template(), "variables": tokenizer.special_tokens_map}
    (target / "chat.json").write_text(json.dumps(chat))


def _save_embeddings(source: Path, target: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(source, use_safetensors=True)
    np.save(target / "embeddings.npy", next(model.get_input_embeddings().parameters()).detach().float().numpy())


def _select_logits(path: Path) -> None:
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    index, head = next((index, node) for index, node in enumerate(graph.node) if node.name.startswith("/lm_head/"))
    select = onnx.helper.make_node("Gather", [head.input[0], "wanted"], ["wanted_states"], axis=1)
    head.input[0] = "wanted_states"
    graph.node.insert(index, select)
    graph.input.append(onnx.helper.make_tensor_value_info("wanted", onnx.TensorProto.INT64, ["wanted_length"]))
    graph.output[0].type.tensor_type.shape.dim[1].dim_param = "wanted_length"
    onnx.save(model, path)


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
