"""The default language-model back end: int8 or int4 on ONNX Runtime, with each call's memory bound in place."""

import math
import mmap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort

from mindpace import models
from mindpace.core.conversation import Frame, Token
from mindpace.formulation import architecture
from mindpace.formulation.chat import ChatFormat
from mindpace.formulation.checkpoint import Checkpoint
from mindpace.formulation.choices import Quantised
from mindpace.formulation.language_model import Logits, Mask
from mindpace.inference import open_session

FORMS = {"int8": "int8-3", "int4": "int4-4"}
HIDDEN = np.float32(-1e30)
# ONNX Runtime ignores the positions in a pass that has no past. So the first slot is left empty, and hidden.
SPARE = 1


class OnnxModel:
    def __init__(self, checkpoint: Checkpoint, threads: int, precision: Quantised = "int8") -> None:
        build = partial(_prepare, checkpoint, precision)
        folder = models.prepared(checkpoint.name, FORMS[precision], build, [checkpoint.description.base])
        self.chat = ChatFormat.load(folder)
        self.session = open_session(folder / "model.onnx", threads)
        self.embeddings = np.load(folder / "embeddings.npy", mmap_mode="r")
        _, *memories = self.session.get_outputs()
        self.memory_names = [memory.name for memory in memories]
        self.memory_shape = memories[0].shape
        self.capacity: int = self.memory_shape[-2] - SPARE

    def new_memory(self) -> "OnnxMemory":
        return OnnxMemory(self)


class OnnxMemory:
    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        self._binding = model.session.io_binding()
        shape = (len(model.memory_names), *model.memory_shape)
        # A mapping takes memory only as it fills, and gives all of it back when it is closed.
        memory = np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), np.float32).reshape(shape)
        for name, block in zip(model.memory_names, memory, strict=True):
            value = ort.OrtValue.ortvalue_from_numpy(block)
            self._binding.bind_ortvalue_input(name.replace("present", "past"), value)
            self._binding.bind_ortvalue_output(name, value)
        self._slots = memory[..., SPARE:, :]

    def forward(
        self, tokens: Sequence[Token], positions: Sequence[int], visible: Mask, wanted: Sequence[int]
    ) -> Logits:
        table = self._model.embeddings
        logits = np.empty((1, len(wanted), len(table)), np.float32)
        vectors = [token.vector if isinstance(token, Frame) else table[token] for token in tokens]
        bias = np.full((len(tokens), SPARE + visible.shape[1]), HIDDEN)
        bias[:, SPARE:][visible] = 0
        inputs = {
            "embeddings": np.array([vectors], np.float32),
            "positions": np.array([positions], np.int64),
            "bias": bias[None, None],
            "slot_count": np.array([bias.shape[1]], np.int32),
            "last_slot": np.array([bias.shape[1] - 1], np.int32),
            "wanted": np.array(wanted, np.int64),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("logits", "cpu", 0, np.float32, logits.shape, logits.ctypes.data)
        self._model.session.run_with_iobinding(self._binding)
        return logits.reshape(logits.shape[1:])

    def move(self, slots: Sequence[int], start: int) -> None:
        # Indexing reads only those slots. `take` would first copy the whole view.
        self._slots[..., start : start + len(slots), :] = self._slots[..., slots, :]

    def close(self) -> None:
        del self._binding, self._slots


def _prepare(checkpoint: Checkpoint, precision: Quantised, folder: Path) -> None:
    architecture.check_convertible(checkpoint.description.base)
    checkpoint.fetch_base()  # Here, so that its progress and its errors are seen.
    models.convert(checkpoint.name, "mindpace.formulation.export", checkpoint.name, precision, folder)
