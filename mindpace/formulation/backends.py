"""Chooses the back end for a language model in this process."""

from mindpace.errors import MindpaceError
from mindpace.formulation.architecture import TorchOnlyError
from mindpace.formulation.checkpoint import Checkpoint
from mindpace.formulation.choices import Precision
from mindpace.formulation.language_model import LanguageModel
from mindpace.formulation.onnx_model import OnnxModel


def load(
    checkpoint: Checkpoint, threads: int, precision: Precision | None = None, device: str = "cpu"
) -> LanguageModel:
    """int8 and int4 run on the CPU whatever the device. The default is bf16 on a GPU, else int8 if there is one."""
    if device not in ("cpu", "cuda"):
        raise MindpaceError(f"the device is cpu or cuda, not {device!r}")
    if precision == "int8" or precision == "int4":
        return OnnxModel(checkpoint, threads, precision)
    if precision is None and device == "cpu":
        try:
            return OnnxModel(checkpoint, threads, "int8")
        except TorchOnlyError:
            precision = "fp32"
    from mindpace.formulation.torch_model import TorchModel  # Only here is torch imported.

    return TorchModel(checkpoint, threads, precision or "bf16", device)
