"""The default language-model back end: int8 on ONNX Runtime, with each call's cache bound in place."""

import json
import math
import mmap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort

from mindpace import models
from mindpace.errors import MindpaceError
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.language_model import Logits
from mindpace.inference import open_session

CAPACITY = 4096


class OnnxModel:
    def __init__(self, name: str, threads: int) -> None:
        folder = models.prepared(name, "int8-1", partial(_prepare, name))
        config = json.loads((folder / "genai_config.json").read_bytes())["model"]
        decoder = config["decoder"]
        self.chat = ChatFormat.load(folder)
        self.capacity: int = min(CAPACITY, config["context_length"])
        self.session = open_session(folder / "model.onnx", threads)
        self.embeddings = np.load(folder / "embeddings.npy", mmap_mode="r")
        self.cache_names = [output.name for output in self.session.get_outputs()[1:]]
        self.cache_shape = (1, decoder["num_key_value_heads"], self.capacity, decoder["head_size"])

    def new_cache(self) -> "OnnxCache":
        return OnnxCache(self)


class OnnxCache:
    def __init__(self, model: OnnxModel) -> None:
        self.tokens: list[int] = []
        self._model = model
        self._binding = model.session.io_binding()
        shape = (len(model.cache_names), *model.cache_shape)
        # A mapping takes memory only as it fills, and gives all of it back when it is closed.
        self._memory = np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), np.float32).reshape(shape)
        for name, block in zip(model.cache_names, self._memory, strict=True):
            value = ort.OrtValue.ortvalue_from_numpy(block)
            self._binding.bind_ortvalue_input(name.replace("present", "past_key_values"), value)
            self._binding.bind_ortvalue_output(name, value)

    def extend(self, tokens: Sequence[int], wanted: Sequence[int]) -> Logits:
        length = len(self.tokens) + len(tokens)
        if length > self._model.capacity:
            raise ValueError(f"{length} tokens do not fit a cache of {self._model.capacity}")
        logits = np.empty((1, len(wanted), len(self._model.embeddings)), np.float32)
        inputs = {
            "inputs_embeds": self._model.embeddings[list(tokens)][None],
            "attention_mask": np.ones((1, length), np.int64),
            "wanted": np.array(wanted, np.int64),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("logits", "cpu", 0, np.float32, logits.shape, logits.ctypes.data)
        self._model.session.run_with_iobinding(self._binding)
        self.tokens += tokens
        return logits.reshape(logits.shape[1:])

    def close(self) -> None:
        del self._binding, self._memory


def _prepare(name: str, folder: Path) -> None:
    source = models.fetch(name, ["*.json", "*.jinja", "model*.safetensors"])
    if not (source / "config.json").is_file():
        raise MindpaceError(f"model {name!r} is not a transformers model: it has no config.json")
    models.convert(name, "mindpace.formulation.export", source, folder)
