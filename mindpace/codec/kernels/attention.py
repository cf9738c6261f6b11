"""Rotary, sliding-window attention over ring buffers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.kernels.overlap import await_inputs, overlap, prefetch
from mindpace.codec.kernels.reference import Timing
from mindpace.codec.kernels.tiles import SMALLEST, load_tile, multiply_add, side_for, store_tile


def timing(
    position: Tensor, frames: int, stride: int, capacity: int, window: int, rates: Tensor, dtype: torch.dtype
) -> Timing:
    batch, steps, width = len(position), frames * stride, 2 * len(rates)
    lengths = width, width, capacity + steps
    result = Timing(*(rates.new_empty(batch, 1, steps, length, dtype=dtype) for length in lengths))
    _timing[batch, steps](
        position, rates, *result, steps, stride, capacity, window, width, side_for(max(lengths)), **overlap()
    )
    return result


def attend(qkv: Tensor, keys: Tensor, values: Tensor, timing: Timing) -> tuple[Tensor, Tensor, Tensor]:
    (batch, heads, capacity, width), steps = keys.shape, qkv.shape[1]
    y = qkv.new_empty(batch, steps, heads * width)
    key, value = (qkv.new_empty(batch, heads, steps, width) for _ in range(2))
    _attend[triton.cdiv(steps, SMALLEST), heads, batch](
        qkv, keys, values, *timing, y, key, value, steps, heads, capacity, width,
        SMALLEST, side_for(steps), side_for(capacity, 256 // keys.itemsize), side_for(width), num_stages=2, **overlap(),
    )  # fmt: skip
    return y, key, value


@triton.jit(do_not_specialize=["steps"])
def _timing(
    position, rates, cos, sin, mask, steps,
    STRIDE: tl.constexpr, CAPACITY: tl.constexpr, WINDOW: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
):  # fmt: skip
    await_inputs(OVERLAP)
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
def _rotated(vectors, cos, sin, channel, WIDTH: tl.constexpr):
    inside = channel < WIDTH
    partner = tl.load(vectors + (channel + WIDTH // 2) % WIDTH, inside, other=0.0).to(tl.float32)
    straight = tl.load(vectors + channel, inside, other=0.0).to(tl.float32)
    return straight * tl.load(cos + channel, inside, other=0.0) + partner * tl.load(sin + channel, inside, other=0.0)


@triton.jit
def _take_in(query, keys, values, mask, top, shares, mixed):
    """Adds more keys to a running softmax: its largest score, and the sums of its shares and of their values."""
    scores = multiply_add(query, tl.trans(keys), mask.to(tl.float32))
    next_top = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
    fading, more = tl.exp(top - next_top), tl.exp(scores - next_top)
    return next_top, shares * fading + tl.sum(more, 1, keep_dims=True), multiply_add(more, values, mixed * fading)


@triton.jit(do_not_specialize=["steps"])
def _attend(
    qkv, keys, values, cos, sin, mask, y, next_keys, next_values, steps,
    HEADS: tl.constexpr, CAPACITY: tl.constexpr, WIDTH: tl.constexpr,
    BLOCK_QUERIES: tl.constexpr, BLOCK_STEPS: tl.constexpr, BLOCK_RING: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
    OVERLAP: tl.constexpr,
):  # fmt: skip
    """A block of queries of one head. Rows past the last step repeat it."""
    head, slot = tl.program_id(1), tl.program_id(2)
    ring = slot * HEADS + head
    keys, values = keys + ring * CAPACITY * WIDTH, values + ring * CAPACITY * WIDTH
    prefetch(keys, CAPACITY * WIDTH, OVERLAP)
    prefetch(values, CAPACITY * WIDTH, OVERLAP)
    await_inputs(OVERLAP)

    asking = tl.program_id(0) * BLOCK_QUERIES + tl.arange(0, BLOCK_QUERIES)[:, None]
    step, channel = tl.arange(0, BLOCK_STEPS), tl.arange(0, BLOCK_WIDTH)[None, :]
    row, rows = slot * steps + tl.minimum(asking, steps - 1), slot * steps + tl.minimum(step[:, None], steps - 1)
    query = _rotated(qkv + (row * 3 * HEADS + head) * WIDTH, cos + row * WIDTH, sin + row * WIDTH, channel, WIDTH)
    new = qkv + (rows * 3 * HEADS + HEADS + head) * WIDTH
    value = tl.load(new + HEADS * WIDTH + channel, channel < WIDTH, other=0.0)
    key = _rotated(new, cos + rows * WIDTH, sin + rows * WIDTH, channel, WIDTH).to(value.dtype)

    # This pass comes first: each query sees itself there, so its largest score is finite from then on.
    mask += row * (CAPACITY + steps)
    seen = tl.load(mask + CAPACITY + step[None, :], step[None, :] < steps, other=float("-inf"))
    top = tl.full((BLOCK_QUERIES, 1), float("-inf"), tl.float32)
    top, shares, mixed = _take_in(query, key, value, seen, top, tl.zeros_like(top), tl.zeros_like(query))
    for start in range(0, CAPACITY, BLOCK_RING):
        place = start + tl.arange(0, BLOCK_RING)
        old_keys = load_tile(keys, place[:, None], channel, CAPACITY, WIDTH)
        old_values = load_tile(values, place[:, None], channel, CAPACITY, WIDTH)
        old_seen = tl.load(mask + place[None, :], place[None, :] < CAPACITY, other=float("-inf"))
        top, shares, mixed = _take_in(query, old_keys, old_values, old_seen, top, shares, mixed)

    tl.store(y + (row * HEADS + head) * WIDTH + channel, mixed / shares, (asking < steps) & (channel < WIDTH))
    if tl.program_id(0) == 0:
        store_tile(next_keys + ring * steps * WIDTH, step[:, None], channel, steps, WIDTH, key)
        store_tile(next_values + ring * steps * WIDTH, step[:, None], channel, steps, WIDTH, value)
