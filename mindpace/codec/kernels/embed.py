"""Codebook gather, sum and projection in one launch."""

import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.tiles import load_tile, multiply_add, store_tile, tile_for


def embed(codes: Tensor, entries: Tensor, chain_of: Tensor, projection: Tensor) -> Tensor:
    (batch, levels, frames), (_, size, width), (outputs, inputs) = codes.shape, entries.shape, projection.shape
    y = entries.new_empty(batch, frames, outputs)
    tile = tile_for(batch * frames, outputs, width, projection)
    grid = triton.cdiv(batch * frames, tile["BLOCK_M"]), triton.cdiv(outputs, tile["BLOCK_N"])
    _embed[grid](
        codes, entries, chain_of, projection, y, batch * frames, frames, levels, size, width, inputs, outputs, **tile
    )
    return y


@triton.jit(do_not_specialize=["rows", "frames"])
def _embed(
    codes, entries, chain_of, projection, y, rows, frames,
    LEVELS: tl.constexpr, SIZE: tl.constexpr, WIDTH: tl.constexpr, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    output = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    first_code = codes + row // frames * LEVELS * frames + row % frames
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for chain in range(INPUTS // WIDTH):
        for start in range(0, WIDTH, BLOCK_K):
            channel = start + tl.arange(0, BLOCK_K)
            summed = tl.zeros((BLOCK_M, BLOCK_K), tl.float32)
            # Masks stand in for a branch, so that the loads of several levels can be in flight at once.
            for level in tl.range(LEVELS, loop_unroll_factor=4):
                code = tl.load(first_code + level * frames, row < rows, other=-1).to(tl.int32)
                code = tl.where(tl.load(chain_of + level) == chain, code, -1)
                entry = entries + (level * SIZE + code) * WIDTH
                summed += tl.load(entry + channel[None, :], (code >= 0) & (channel[None, :] < WIDTH), other=0.0)
            weight = load_tile(projection, output, chain * WIDTH + channel[:, None], OUTPUTS, INPUTS)
            total = multiply_add(summed, weight, total)
    store_tile(y, row, output, rows, OUTPUTS, total)
