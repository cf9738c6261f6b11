"""What the kernels share: tiles of matrices and of signals."""

import triton
import triton.language as tl

SMALLEST = 16  # The least that `tl.dot` takes along any side.


def side_for(length: int, most: int = 2**20) -> int:
    return max(SMALLEST, min(most, int(triton.next_power_of_2(length))))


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


@triton.jit
def load_window(x, tail, slot, step, channel, wanted, steps, CHANNELS: tl.constexpr, REACH: tl.constexpr):
    """The signal at `step`, which comes from the tail where the step is negative."""
    source = x + (slot * steps + step) * CHANNELS + channel
    if tail is not None:  # With `channel` added after the choice, the compiler would read an element at a time.
        source = tl.where(step < 0, tail + (slot * REACH + REACH + step) * CHANNELS + channel, source)
    return tl.load(source, wanted, other=0.0)
