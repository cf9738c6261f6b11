"""Codebook gather and sum, then the projection."""

import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.overlap import await_inputs, overlap
from mindpace.codec.kernels.products import linear
from mindpace.codec.kernels.tiles import side_for


def embed(codes: Tensor, entries: Tensor, chain_of: Tensor, projection: Tensor) -> Tensor:
    (batch, levels, frames), (books, size, width), inputs = codes.shape, entries.shape, projection.shape[1]
    sums = projection.new_empty(batch, frames, inputs)
    _gather[batch, frames, inputs // width](
        codes, entries, chain_of, sums, levels, frames, size, width, side_for(books), side_for(width), **overlap()
    )
    return linear(sums, projection, None)


@triton.jit(do_not_specialize=["levels", "frames"])
def _gather(
    codes, entries, chain_of, sums, levels, frames,
    SIZE: tl.constexpr, WIDTH: tl.constexpr, BLOCK_LEVELS: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
    OVERLAP: tl.constexpr,
):  # fmt: skip
    """One chain of one frame. All its entries are read at once."""
    await_inputs(OVERLAP)
    slot, frame, chain = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    level, channel = tl.arange(0, BLOCK_LEVELS)[:, None], tl.arange(0, BLOCK_WIDTH)[None, :]
    code = tl.load(codes + (slot * levels + level) * frames + frame, level < levels, other=0)
    wanted = (tl.load(chain_of + level, level < levels, other=-1) == chain) & (channel < WIDTH)
    found = tl.load(entries + (level * SIZE + code) * WIDTH + channel, wanted, other=0.0)
    row = (slot * frames + frame) * tl.num_programs(2) + chain
    tl.store(sums + row * WIDTH + channel, tl.sum(found, 0, keep_dims=True), channel < WIDTH)
