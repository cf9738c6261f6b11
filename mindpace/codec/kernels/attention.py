"""Rotary, sliding-window attention over ring buffers."""

import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.reference import Timing
from mindpace.codec.kernels.tiles import load_tile


def timing(position: Tensor, frames: int, stride: int, capacity: int, window: int, rates: Tensor) -> Timing:
    batch, steps, width = len(position), frames * stride, 2 * len(rates)
    result = Timing(*(rates.new_empty(batch, 1, steps, length) for length in (width, width, capacity + steps)))
    block = triton.next_power_of_2(max(width, capacity + steps))
    _timing[batch, steps](position, rates, *result, steps, stride, capacity, window, width, block)
    return result


def attend(qkv: Tensor, keys: Tensor, values: Tensor, timing: Timing) -> tuple[Tensor, Tensor, Tensor]:
    (batch, heads, capacity, width), steps = keys.shape, qkv.shape[1]
    y = qkv.new_empty(batch, steps, heads * width)
    key, value = (qkv.new_empty(batch, heads, steps, width) for _ in range(2))
    blocks = [triton.next_power_of_2(length) for length in (capacity, steps, width)]
    # Steps come first in the grid, so that the programs that read one ring run together.
    _attend[steps, heads, batch](
        qkv, keys, values, *timing, y, key, value, steps, heads, capacity, width, *blocks, num_warps=8
    )
    return y, key, value


@triton.jit(do_not_specialize=["steps"])
def _timing(
    position, rates, cos, sin, mask, steps,
    STRIDE: tl.constexpr, CAPACITY: tl.constexpr, WINDOW: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row, column = tl.program_id(0) * steps + tl.program_id(1), tl.arange(0, BLOCK)
    first = tl.load(position + tl.program_id(0)) * STRIDE
    now = first + tl.program_id(1)
    angle = now.to(tl.float32) * tl.load(rates + column % (WIDTH // 2))
    tl.store(cos + row * WIDTH + column, tl.cos(angle), column < WIDTH)
    tl.store(sin + row * WIDTH + column, tl.where(column < WIDTH // 2, -1.0, 1.0) * tl.sin(angle), column < WIDTH)
    in_ring = first - 1 - (first - 1 + CAPACITY - column) % CAPACITY
    key = tl.where(column < CAPACITY, in_ring, first + column - CAPACITY)
    seen = (key >= 0) & (key <= now) & (now - key < WINDOW)
    tl.store(mask + row * (CAPACITY + steps) + column, tl.where(seen, 0.0, float("-inf")), column < CAPACITY + steps)


@triton.jit
def _rotated(vectors, cos, sin, channel, wanted, WIDTH: tl.constexpr):
    straight = tl.load(vectors + channel, wanted, other=0.0) * tl.load(cos + channel, wanted, other=0.0)
    partner = (channel + WIDTH // 2) % WIDTH
    return straight + tl.load(vectors + partner, wanted, other=0.0) * tl.load(sin + channel, wanted, other=0.0)


@triton.jit(do_not_specialize=["steps"])
def _attend(
    qkv, keys, values, cos, sin, mask, y, next_keys, next_values, steps,
    HEADS: tl.constexpr, CAPACITY: tl.constexpr, WIDTH: tl.constexpr,
    BLOCK_RING: tl.constexpr, BLOCK_STEPS: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
):  # fmt: skip
    """One query of one head. A whole ring fits in registers, so the softmax needs no running maximum."""
    head, slot = tl.program_id(1), tl.program_id(2)
    row, ring = slot * steps + tl.program_id(0), slot * HEADS + head
    place, step = tl.arange(0, BLOCK_RING)[:, None], tl.arange(0, BLOCK_STEPS)[:, None]
    channel = tl.arange(0, BLOCK_WIDTH)[None, :]
    inside = channel < WIDTH
    own = qkv + (row * 3 * HEADS + head) * WIDTH
    query = _rotated(own, cos + row * WIDTH, sin + row * WIDTH, channel, inside, WIDTH)

    rows, new = slot * steps + step, inside & (step < steps)
    first_key = qkv + (rows * 3 * HEADS + HEADS + head) * WIDTH
    key = _rotated(first_key, cos + rows * WIDTH, sin + rows * WIDTH, channel, new, WIDTH)
    value = tl.load(first_key + HEADS * WIDTH + channel, new, other=0.0)
    entry, mine = (ring * steps + step) * WIDTH + channel, inside & (step == tl.program_id(0))
    tl.store(next_keys + entry, key, mine)
    tl.store(next_values + entry, value, mine)

    mask += row * (CAPACITY + steps)
    old_keys = load_tile(keys + ring * CAPACITY * WIDTH, place, channel, CAPACITY, WIDTH)
    old = tl.sum(old_keys * query, 1, keep_dims=True) + tl.load(mask + place, place < CAPACITY, other=float("-inf"))
    recent = tl.sum(key * query, 1, keep_dims=True) + tl.load(mask + CAPACITY + step, step < steps, other=float("-inf"))
    top = tl.maximum(tl.max(old), tl.max(recent))
    old, recent = tl.exp(old - top), tl.exp(recent - top)
    old_values = load_tile(values + ring * CAPACITY * WIDTH, place, channel, CAPACITY, WIDTH)
    mixed = tl.sum(old * old_values, 0, keep_dims=True) + tl.sum(recent * value, 0, keep_dims=True)
    tl.store(y + (row * HEADS + head) * WIDTH + channel, mixed / (tl.sum(old) + tl.sum(recent)), inside)
