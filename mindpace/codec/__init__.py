"""RVQ codes to sound, frame by frame. Each loader imports only the libraries that its back end needs."""

import shutil
from importlib.util import find_spec
from typing import TYPE_CHECKING

from mindpace.codec.interface import ArrayCodec, State
from mindpace.errors import MindpaceError

if TYPE_CHECKING:
    from mindpace.codec.tensor_codec import Codec

__all__ = ["ArrayCodec", "State", "has_cuda", "load", "load_for_arrays"]


def load(name: str = "mimi", backend: str = "reference", *, exact: bool = False, threads: int = 2) -> "Codec":
    """A codec on torch tensors. `name` is "mimi", "encodec", or a folder or repository in transformers' format.

    `backend` is "reference" (PyTorch), "cpu" (ONNX Runtime on `threads` threads) or "triton". The last two
    round their weights, to int8 and fp16, unless `exact` is set.
    """
    from mindpace.codec.tensor_codec import open_codec

    return open_codec(name, backend, exact, threads)


def load_for_arrays(name: str = "mimi", device: str = "cpu", threads: int = 2) -> ArrayCodec:
    """The quickest codec for `device` ("cpu" or "cuda"), on numpy arrays. On a CPU it never imports torch."""
    if device not in ("cpu", "cuda"):
        raise MindpaceError(f"the codec's device is cpu or cuda, not {device!r}")
    if device == "cuda" and has_cuda():
        from mindpace.codec.tensor_codec import OnArrays

        return OnArrays(load(name, "triton"))
    if device == "cuda":
        raise MindpaceError("the codec cannot use cuda: that needs an NVIDIA GPU, a CUDA build of torch, and triton")
    from mindpace.codec.onnx_codec import OnnxCodec, exported

    return OnnxCodec(exported(name), threads)


def has_cuda() -> bool:
    """Whether the Triton back end has a GPU to run on."""
    if not (shutil.which("nvidia-smi") and find_spec("triton")):
        return False  # Known without the seconds that importing torch takes.
    import torch

    return torch.cuda.is_available()
