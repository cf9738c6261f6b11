"""Compiles the launches of real Mimi steps for GPUs that are absent, and prints what they need as JSON.

`python -m tests.codec.compile_kernels`, without TRITON_INTERPRET. Each launch goes through Triton's own
specialisation, so these are the binaries that a GPU would run.
"""

import json
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget

from mindpace.codec.pretrained import streaming_decoder
from mindpace.codec.random_weights import random_model
from mindpace.codec.tensor_codec import TorchBacked, on_triton

# Architecture, fp32 or not, batch, frames: the served step on both, then large tiles and the other precision.
STEPS = [(80, False, 1, 1), (90, False, 1, 1), (80, True, 8, 16), (90, True, 64, 1)]


class Operations(TorchDispatchMode):
    """Collects the torch operations that would be launches on a GPU: all but views and allocations."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not operation.is_view and not any(word in operation.name() for word in ("empty", "view")):
            self.names.append(operation.name())
        return operation(*args, **kwargs or {})


def torch_operations(codec, batch, frames):
    codes = torch.zeros(batch, codec.codebooks, frames, dtype=torch.int64)
    state, active = codec.init_state(batch), torch.ones(batch, dtype=torch.bool)
    with Operations() as operations:
        codec.step(codes, state, active, True)
    return operations.names


def compile_step(model, architecture, exact, batch, frames):
    absent = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        get_current_device=lambda: architecture,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(absent)
    launches, run = [], triton.JITFunction.run

    def compile_only(kernel, *args, grid, warmup, **kwargs):
        binary = run(kernel, *args, grid=grid, warmup=True, **kwargs)
        built = f".target sm_{architecture}" in binary.asm["ptx"] and bool(binary.asm["cubin"])
        launches.append({"kernel": binary.name, "built": built, "shared_bytes": binary.metadata.shared})

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        others = torch_operations(on_triton("", streaming_decoder(model), exact), batch, frames)
    return {"architecture": architecture, "launches": launches, "torch_operations": others}


if __name__ == "__main__":
    mimi = random_model("mimi")
    reference = len(torch_operations(TorchBacked("", streaming_decoder(mimi)), 1, 1))
    print(json.dumps({"reference_operations": reference, "steps": [compile_step(mimi, *step) for step in STEPS]}))
