"""Programmatic dependent launch: on sm_90 and later, a kernel starts while those before it still run.

A step is a long chain of short kernels, and this is meant to hide the gaps between them.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait
from triton.language.target_info import cuda_capability_geq

LINE_BYTES = tl.constexpr(128)


def overlap() -> dict[str, bool]:
    """A launch's options. The kernel must call `await_inputs` before it reads a signal or writes anything."""
    able = not triton.knobs.runtime.interpret and bool(cuda_capability_geq(9))
    return {"OVERLAP": able, "launch_pdl": able}


@triton.jit
def await_inputs(OVERLAP: tl.constexpr):
    if OVERLAP:
        gdc_launch_dependents()
        gdc_wait()


@triton.jit
def prefetch(memory, length, OVERLAP: tl.constexpr):
    """Start bringing these elements into the L2 cache. It is only a hint, so it may come before `await_inputs`."""
    if OVERLAP:
        LINE: tl.constexpr = LINE_BYTES * 8 // memory.dtype.element_ty.primitive_bitwidth
        for start in range(0, length, 256 * LINE):
            lines = memory + tl.minimum(start + tl.arange(0, 256) * LINE, length - 1)
            tl.inline_asm_elementwise("prefetch.global.L2 [$1];", "=r,l", [lines.to(tl.int64)], tl.int32, False, 1)
