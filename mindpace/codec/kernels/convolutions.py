"""Causal and transposed convolutions that read their past from a tail, and write the next tail."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.tiles import elu, load_tile, multiply_add, store_tile, tile_for


def conv(x: Tensor, tail: Tensor, weight: Tensor, bias: Tensor, dilation: int, elu: bool) -> tuple[Tensor, Tensor]:
    (batch, steps, inputs), reach, outputs = x.shape, tail.shape[1], len(weight)
    y, next_tail = x.new_empty(batch, steps, outputs), torch.empty_like(tail)
    tile = tile_for(batch * steps, outputs, inputs, weight)
    # One more column of programs writes the next tail.
    grid = triton.cdiv(batch * steps, tile["BLOCK_M"]), triton.cdiv(outputs, tile["BLOCK_N"]) + 1
    _conv[grid](x, tail, weight, bias, y, next_tail, batch, steps, inputs, outputs, reach, dilation, elu, **tile)
    return y, next_tail


def upsample(x: Tensor, tail: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    (batch, steps, channels), stride = x.shape, weight.shape[1]
    y, next_tail = x.new_empty(batch, steps * stride, channels), torch.empty_like(tail)
    _upsample[batch, steps](x, tail, weight, y, next_tail, steps, channels, stride, triton.next_power_of_2(channels))
    return y, next_tail


@triton.jit
def _load_window(x, tail, slot, step, channel, wanted, steps, CHANNELS: tl.constexpr, REACH: tl.constexpr):
    """The input at `step`, which comes from the tail where the step is negative."""
    wanted = wanted & (channel < CHANNELS)
    now = tl.load(x + (slot * steps + step) * CHANNELS + channel, wanted & (step >= 0), other=0.0)
    return now + tl.load(tail + (slot * REACH + REACH + step) * CHANNELS + channel, wanted & (step < 0), other=0.0)


@triton.jit(do_not_specialize=["batch", "steps"])
def _conv(
    x, tail, weight, bias, y, next_tail, batch, steps,
    INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, REACH: tl.constexpr, DILATION: tl.constexpr, ELU: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    if tl.program_id(1) * BLOCK_N >= OUTPUTS:
        for first in range(tl.program_id(0) * BLOCK_M, batch * REACH, tl.num_programs(0) * BLOCK_M):
            kept = first + tl.arange(0, BLOCK_M)[:, None]
            for start in range(0, INPUTS, BLOCK_K):
                column = start + tl.arange(0, BLOCK_K)[None, :]
                source = steps - REACH + kept % REACH
                last = _load_window(x, tail, kept // REACH, source, column, kept < batch * REACH, steps, INPUTS, REACH)
                store_tile(next_tail, kept, column, batch * REACH, INPUTS, last)
        return

    TAPS: tl.constexpr = REACH // DILATION + 1
    TAP_BLOCKS: tl.constexpr = (INPUTS + BLOCK_K - 1) // BLOCK_K
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    output = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for block in range(TAPS * TAP_BLOCKS):
        tap, channel = block // TAP_BLOCKS, block % TAP_BLOCKS * BLOCK_K + tl.arange(0, BLOCK_K)
        step = row % steps + tap * DILATION - REACH
        signal = _load_window(x, tail, row // steps, step, channel[None, :], row < batch * steps, steps, INPUTS, REACH)
        if ELU:
            signal = elu(signal)
        # Past the last channel the signal is zero, so the next tap's weights there do no harm.
        taps = load_tile(weight, output, tap * INPUTS + channel[:, None], OUTPUTS, TAPS * INPUTS)
        total = multiply_add(signal, taps, total)
    store_tile(y, row, output, batch * steps, OUTPUTS, total + tl.load(bias + output, output < OUTPUTS))


@triton.jit(do_not_specialize=["steps"])
def _upsample(x, tail, weight, y, next_tail, steps, CHANNELS: tl.constexpr, STRIDE: tl.constexpr, BLOCK: tl.constexpr):
    slot, channel = tl.program_id(0), tl.arange(0, BLOCK)
    step = tl.full((BLOCK,), tl.program_id(1), tl.int32)  # The interpreter cannot spread a scalar comparison.
    inside = channel < CHANNELS
    current = _load_window(x, tail, slot, step, channel, inside, steps, CHANNELS, 1)
    previous = _load_window(x, tail, slot, step - 1, channel, inside, steps, CHANNELS, 1)
    for phase in tl.static_range(STRIDE):
        own = current * tl.load(weight + phase * CHANNELS + channel, inside)
        overlap = previous * tl.load(weight + (STRIDE + phase) * CHANNELS + channel, inside)
        tl.store(y + ((slot * steps + step) * STRIDE + phase) * CHANNELS + channel, own + overlap, inside)
    tl.store(next_tail + slot * CHANNELS + channel, current, inside & (step == steps - 1))
