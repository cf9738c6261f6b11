"""Linear layers and causal convolutions: one matrix product, with the small operations around it."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.overlap import await_inputs, overlap, prefetch
from mindpace.codec.kernels.tiles import load_tile, load_window, multiply_add, side_for, store_tile

FULL_GRID = 128  # Programs that fill a large GPU.
TAIL_BLOCK = tl.constexpr(1024)


class Tile(NamedTuple):
    """A program's share of a product."""

    rows: int
    outputs: int
    depth: int
    split: int  # Stretches of that depth that are multiplied side by side, each by one warp.


def tile_for(rows: int, outputs: int, inputs: int, depth: int, itemsize: int, normed: bool) -> Tile:
    """The largest tile that fills the GPU. With too few rows for any, a program's four warps share the depth."""
    for side in [32] if normed else [64, 32]:  # A norm holds the tile's whole rows in registers.
        if triton.cdiv(rows, side) * triton.cdiv(outputs, side) >= FULL_GRID:
            return Tile(side, side_for(outputs, side), side_for(inputs, 8192 // itemsize // side), split=1)
    return Tile(16, 16, side_for(min(inputs, triton.cdiv(depth, 4)), 256 // itemsize), split=4)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    norm_eps: float | None = None,
    residual: Tensor | None = None,
    elu: bool = False,
    gelu: bool = False,
) -> Tensor:
    return _launch(x, weight, bias, norm_eps=norm_eps, residual=residual, elu=elu, gelu=gelu)


def conv(
    x: Tensor, tail: Tensor, weight: Tensor, bias: Tensor, dilation: int, *, elu_before: bool = False, elu: bool = False
) -> tuple[Tensor, Tensor]:
    next_tail = torch.empty_like(tail)
    return _launch(x, weight, bias, tail, next_tail, dilation, elu_before=elu_before, elu=elu), next_tail


def _launch(
    x: Tensor, weight: Tensor, bias: Tensor | None,
    tail: Tensor | None = None, next_tail: Tensor | None = None, dilation: int = 1,
    *, norm_eps: float | None = None, elu_before: bool = False,
    residual: Tensor | None = None, elu: bool = False, gelu: bool = False,
) -> Tensor:  # fmt: skip
    (batch, steps, inputs), (outputs, depth) = x.shape, weight.shape
    y, reach = x.new_empty(batch, steps, outputs), 0 if tail is None else tail.shape[1]
    tile = tile_for(batch * steps, outputs, inputs, depth, weight.itemsize, norm_eps is not None)
    tiles = triton.cdiv(batch * steps, tile.rows) * triton.cdiv(outputs, tile.outputs)
    _product[(tiles + triton.cdiv(batch * reach * inputs, TAIL_BLOCK.value),)](
        x, tail, weight, bias, residual, y, next_tail, batch, steps, tiles,
        inputs, outputs, reach, dilation, norm_eps, elu_before, elu, gelu,
        tile.rows, tile.outputs, tile.depth, tile.split, side_for(inputs), **overlap(),
    )  # fmt: skip
    return y


@triton.jit
def _elu(x):
    return tl.where(x > 0, x, tl.exp(x) - 1)


@triton.jit
def _moments(x, row, rows, INPUTS: tl.constexpr, BLOCK: tl.constexpr):
    """Each row's mean and variance."""
    channel = tl.arange(0, BLOCK)[None, :]
    signal = load_tile(x, row, channel, rows, INPUTS).to(tl.float32)
    mean = tl.sum(signal, 1, keep_dims=True) / INPUTS
    centred = tl.where(channel < INPUTS, signal - mean, 0.0)
    return mean, tl.sum(centred * centred, 1, keep_dims=True) / INPUTS


@triton.jit
def _copy_tail(x, tail, next_tail, block, batch, steps, INPUTS: tl.constexpr, REACH: tl.constexpr):
    index = block * TAIL_BLOCK + tl.arange(0, TAIL_BLOCK)
    row, inside = index // INPUTS, index < batch * REACH * INPUTS
    last = load_window(x, tail, row // REACH, steps - REACH + row % REACH, index % INPUTS, inside, steps, INPUTS, REACH)
    tl.store(next_tail + index, last, inside)


@triton.jit(do_not_specialize=["batch", "steps", "tiles"])
def _product(
    x, tail, weight, bias, residual, y, next_tail, batch, steps, tiles,
    INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, REACH: tl.constexpr, DILATION: tl.constexpr,
    NORM_EPS: tl.constexpr, ELU_BEFORE: tl.constexpr, ELU: tl.constexpr, GELU: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, SPLIT: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A linear layer is a convolution with one tap and no tail. The programs after the tiles write the next tail."""
    if tail is not None:  # noqa: SIM102 - The first test is made while compiling.
        if tl.program_id(0) >= tiles:
            await_inputs(OVERLAP)
            _copy_tail(x, tail, next_tail, tl.program_id(0) - tiles, batch, steps, INPUTS, REACH)
            return

    TAPS: tl.constexpr = REACH // DILATION + 1
    TAP_BLOCKS: tl.constexpr = (INPUTS + BLOCK_K - 1) // BLOCK_K
    DEPTH: tl.constexpr = TAPS * INPUTS
    COLUMNS: tl.constexpr = (OUTPUTS + BLOCK_N - 1) // BLOCK_N
    first_row, first_output = tl.program_id(0) // COLUMNS * BLOCK_M, tl.program_id(0) % COLUMNS * BLOCK_N
    row, rows = first_row + tl.arange(0, BLOCK_M)[:, None], batch * steps
    output = first_output + tl.arange(0, BLOCK_N)[None, :]
    if first_row == 0:
        prefetch(weight + first_output * DEPTH, tl.minimum(BLOCK_N, OUTPUTS - first_output) * DEPTH, OVERLAP)
    await_inputs(OVERLAP)

    # These are asked for first, so that they arrive while the product runs.
    offset = 0.0 if bias is None else tl.load(bias + output, output < OUTPUTS)
    skipped = 0.0 if residual is None else load_tile(residual, row, output, rows, OUTPUTS)
    if NORM_EPS is not None:
        mean, variance = _moments(x, row, rows, INPUTS, BLOCK_INPUTS)
        scale = tl.rsqrt(variance + NORM_EPS)

    stretch, total = 0, tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    if SPLIT > 1:
        stretch, total = tl.arange(0, SPLIT)[:, None, None], tl.zeros((SPLIT, BLOCK_M, BLOCK_N), tl.float32)
    for first in range(0, TAPS * TAP_BLOCKS, SPLIT):
        tap, start = (first + stretch) // TAP_BLOCKS, (first + stretch) % TAP_BLOCKS * BLOCK_K
        step, channel = row % steps + tap * DILATION - REACH, start + tl.arange(0, BLOCK_K)[None, :]
        wanted = (tl.where(tap < TAPS, row, rows) < rows) & (channel < INPUTS)
        signal = load_window(x, tail, row // steps, step, channel, wanted, steps, INPUTS, REACH)
        if NORM_EPS is not None:
            signal = (signal - mean) * scale
        if ELU_BEFORE:
            signal = _elu(signal.to(tl.float32))
        # Past the last channel a convolution's signal is zero, so the next tap's weights there do no harm.
        column = tap * INPUTS + start + tl.arange(0, BLOCK_K)[:, None]
        total = multiply_add(signal, load_tile(weight, output, column, OUTPUTS, DEPTH), total)
    if SPLIT > 1:
        total = tl.sum(total, 0)

    total = total + offset + skipped
    if ELU:
        total = _elu(total)
    if GELU:
        total *= 0.5 + 0.5 * tl.erf(total * 0.5**0.5)
    store_tile(y, row, output, rows, OUTPUTS, total)
