"""A transposed convolution of each channel alone."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.overlap import await_inputs, overlap
from mindpace.codec.kernels.tiles import load_window, side_for


def upsample(x: Tensor, tail: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    (batch, steps, channels), stride = x.shape, weight.shape[1]
    y, next_tail = x.new_empty(batch, steps * stride, channels), torch.empty_like(tail)
    _upsample[batch, steps, stride](
        x, tail, weight, y, next_tail, steps, channels, stride, side_for(channels), **overlap()
    )
    return y, next_tail


@triton.jit(do_not_specialize=["steps"])
def _upsample(
    x, tail, weight, y, next_tail, steps,
    CHANNELS: tl.constexpr, STRIDE: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    await_inputs(OVERLAP)
    slot, phase, channel = tl.program_id(0), tl.program_id(2), tl.arange(0, BLOCK)
    step = tl.full((BLOCK,), tl.program_id(1), tl.int32)  # The interpreter cannot spread a scalar comparison.
    inside = channel < CHANNELS
    current = load_window(x, tail, slot, step, channel, inside, steps, CHANNELS, 1)
    previous = load_window(x, tail, slot, step - 1, channel, inside, steps, CHANNELS, 1)
    own = current.to(tl.float32) * tl.load(weight + phase * CHANNELS + channel, inside)
    carried = previous.to(tl.float32) * tl.load(weight + (STRIDE + phase) * CHANNELS + channel, inside)
    tl.store(y + ((slot * steps + step) * STRIDE + phase) * CHANNELS + channel, own + carried, inside)
    tl.store(next_tail + slot * CHANNELS + channel, current, inside & (step * STRIDE + phase == steps * STRIDE - 1))
