"""The end of a step, where paused slots part from active ones: the state is updated, and audio becomes PCM."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from mindpace.codec.interface import State
from mindpace.codec.kernels.overlap import await_inputs, overlap
from mindpace.codec.kernels.reference import FULL_SCALE

BLOCK = 1024


def keep(state: State, tails: list[Tensor], entries: list[Tensor], frames: int, active: Tensor) -> None:
    if entries:
        (batch, heads, steps, width), capacity = entries[0].shape, state.rings[0].shape[2]
        _keep_entries[batch, triton.cdiv(heads * steps * width, BLOCK), len(entries)](
            tuple(state.rings), tuple(entries), state.position, active, steps, frames,
            heads, capacity, width, BLOCK, **overlap(),
        )  # fmt: skip
    # A launch of its own, since it moves the positions that the last one reads.
    sizes = tuple(tl.constexpr(tail[0].numel()) for tail in tails)
    grid = len(active), triton.cdiv(max(size.value for size in sizes), BLOCK), len(tails)
    _keep_tails[grid](tuple(state.tails), tuple(tails), state.position, active, frames, sizes, BLOCK, **overlap())


def finish(audio: Tensor, active: Tensor, pcm: bool) -> Tensor:
    batch, samples = audio.shape
    y = torch.empty_like(audio, dtype=torch.int16 if pcm else torch.float32)
    _finish[batch, triton.cdiv(samples, BLOCK)](
        audio, active, y, samples, FULL_SCALE if pcm else None, BLOCK, **overlap()
    )
    return y


@triton.jit(do_not_specialize=["steps", "frames"])
def _keep_entries(
    rings, entries, position, active, steps, frames,
    HEADS: tl.constexpr, CAPACITY: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    await_inputs(OVERLAP)
    slot, index = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    wanted = index < tl.where(tl.load(active + slot), HEADS * steps * WIDTH, 0)
    head, step = index // WIDTH // steps, index // WIDTH % steps
    place = (tl.load(position + slot) * (steps // frames) + step) % CAPACITY
    target = ((slot * HEADS + head) * CAPACITY + place) * WIDTH + index % WIDTH
    for ring in tl.static_range(len(rings)):
        if tl.program_id(2) == ring:  # A tuple takes only constant indices.
            new = tl.load(entries[ring] + slot * HEADS * steps * WIDTH + index, wanted)
            tl.store(rings[ring] + target, new, wanted)


@triton.jit(do_not_specialize=["frames"])
def _keep_tails(tails, next_tails, position, active, frames, SIZES, BLOCK: tl.constexpr, OVERLAP: tl.constexpr):
    await_inputs(OVERLAP)
    slot, index = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    if tl.load(active + slot):
        for tail in tl.static_range(len(tails)):
            if tl.program_id(2) == tail:
                offset, inside = slot * SIZES[tail] + index, index < SIZES[tail]
                tl.store(tails[tail] + offset, tl.load(next_tails[tail] + offset, inside), inside)
        if tl.program_id(1) + tl.program_id(2) == 0:
            tl.atomic_add(position + slot, frames)


@triton.jit(do_not_specialize=["samples"])
def _finish(audio, active, y, samples, FULL_SCALE: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr):
    await_inputs(OVERLAP)
    slot, index = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    signal = tl.load(audio + slot * samples + index, index < tl.where(tl.load(active + slot), samples, 0), other=0.0)
    if FULL_SCALE is not None:
        scaled = tl.minimum(tl.maximum(signal.to(tl.float32) * FULL_SCALE, -FULL_SCALE), FULL_SCALE - 1)
        below = tl.floor(scaled)
        odd = below.to(tl.int32) & 1
        signal = below + tl.where(scaled == below + 0.5, odd, (scaled > below + 0.5).to(tl.int32))  # Ties go to even.
    tl.store(y + slot * samples + index, signal.to(y.dtype.element_ty), index < samples)
