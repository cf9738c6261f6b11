"""What the kernels that multiply matrices share."""

import torch
import triton
import triton.language as tl
from torch import Tensor

SMALLEST = 16  # The least that `tl.dot` takes along any side.
FULL_GRID = 128  # Programs that fill a large GPU.


def tile_for(rows: int, outputs: int, inputs: int, weight: Tensor) -> dict[str, int]:
    """Tile sides. Few rows get narrow, deep tiles, so that many programs share the reading of the weights."""
    side = next((side for side in (64, 32) if triton.cdiv(rows, side) * triton.cdiv(outputs, side) >= FULL_GRID), 16)
    depth = (4096 if weight.dtype == torch.float16 else 2048) // side
    return {"BLOCK_M": _fit(rows, side), "BLOCK_N": _fit(outputs, side), "BLOCK_K": _fit(inputs, depth)}


def _fit(length: int, most: int) -> int:
    return max(SMALLEST, min(most, int(triton.next_power_of_2(length))))


@triton.jit
def elu(x):
    return tl.where(x > 0, x, tl.exp(x) - 1)


@triton.jit
def multiply_add(x, weight, total):
    """`total + x @ weight` on tensor cores. Three TF32 products come close to one in fp32."""
    if weight.dtype == tl.float16:
        total = tl.dot(x.to(tl.float16), weight, total)
    else:
        total = tl.dot(x, weight, total, input_precision="tf32x3")
    return total


@triton.jit
def load_tile(matrix, rows, columns, height, width):
    """A tile of a row-major matrix, with zeros beyond its edges. `rows` and `columns` broadcast against each other."""
    return tl.load(matrix + rows * width + columns, (rows < height) & (columns < width), other=0.0)


@triton.jit
def store_tile(matrix, rows, columns, height, width, tile):
    tl.store(matrix + rows * width + columns, tile, (rows < height) & (columns < width))
