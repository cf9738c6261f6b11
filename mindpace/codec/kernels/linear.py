"""A matrix product with the small operations around it: layer norm or ELU before, bias, GELU and residual after."""

import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.tiles import elu, load_tile, multiply_add, store_tile, tile_for


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    norm_eps: float | None = None,
    elu: bool = False,
    gelu: bool = False,
    residual: Tensor | None = None,
) -> Tensor:
    (batch, steps, inputs), outputs = x.shape, len(weight)
    y = x.new_empty(batch, steps, outputs)
    tile = tile_for(batch * steps, outputs, inputs, weight)
    grid = triton.cdiv(batch * steps, tile["BLOCK_M"]), triton.cdiv(outputs, tile["BLOCK_N"])
    _linear[grid](x, weight, bias, residual, y, batch * steps, inputs, outputs, norm_eps, elu, gelu, **tile)
    return y


@triton.jit
def _moments(x, row, rows, INPUTS: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr):
    """Each row's mean and variance, in one reading. Summing around its first value avoids cancellation."""
    origin = tl.load(x + row * INPUTS, row < rows, other=0.0)
    sums, squares = tl.zeros((BLOCK_M, BLOCK_K), tl.float32), tl.zeros((BLOCK_M, BLOCK_K), tl.float32)
    for start in range(0, INPUTS, BLOCK_K):
        channel = start + tl.arange(0, BLOCK_K)[None, :]
        shifted = tl.where(channel < INPUTS, load_tile(x, row, channel, rows, INPUTS) - origin, 0.0)
        sums += shifted
        squares += shifted * shifted
    mean = tl.sum(sums, 1, keep_dims=True) / INPUTS
    return origin + mean, tl.sum(squares, 1, keep_dims=True) / INPUTS - mean * mean


@triton.jit(do_not_specialize=["rows"])
def _linear(
    x, weight, bias, residual, y, rows,
    INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, NORM_EPS: tl.constexpr, ELU: tl.constexpr, GELU: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    output = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    if NORM_EPS is not None:
        mean, variance = _moments(x, row, rows, INPUTS, BLOCK_M, BLOCK_K)
        scale = tl.rsqrt(variance + NORM_EPS)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, INPUTS, BLOCK_K):
        channel = start + tl.arange(0, BLOCK_K)
        signal = load_tile(x, row, channel[None, :], rows, INPUTS)
        if NORM_EPS is not None:
            signal = (signal - mean) * scale
        if ELU:
            signal = elu(signal)
        total = multiply_add(signal, load_tile(weight, output, channel[:, None], OUTPUTS, INPUTS), total)
    total += tl.load(bias + output, output < OUTPUTS)
    if GELU:
        total *= 0.5 + 0.5 * tl.erf(total * 0.5**0.5)
    if residual is not None:
        total += load_tile(residual, row, output, rows, OUTPUTS)
    store_tile(y, row, output, rows, OUTPUTS, total)
