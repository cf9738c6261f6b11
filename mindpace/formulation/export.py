"""Converts a language model, with its LoRA, for ONNX Runtime. Arguments: model, precision, target folder."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch

from mindpace.errors import MindpaceError
from mindpace.formulation import architecture, graph, salience
from mindpace.formulation.chat import read_template
from mindpace.formulation.checkpoint import find
from mindpace.formulation.network import Network

BITS = {"int8": 8, "int4": 4}


def export(name: str, precision: str, target: Path) -> None:
    network = Network(find(name), torch.bfloat16, deaf=True)  # Finer than int8, at half the memory of float32.
    model = network.merged()
    architecture.check_lanes(model.config, network.capacity)
    sizes = salience.input_sizes(model, network.chat) if precision == "int4" else {}
    converted = graph.build(model, BITS[precision], network.capacity, sizes)
    ir.save(converted, target / "model.onnx", external_data="model.onnx.data")
    np.save(target / "embeddings.npy", model.get_input_embeddings().weight.half().numpy())
    (target / "chat.json").write_text(json.dumps(read_template(network.source)))
    shutil.copyfile(network.source / "tokenizer.json", target / "tokenizer.json")


if __name__ == "__main__":
    try:
        export(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except MindpaceError as error:
        sys.exit(str(error))
