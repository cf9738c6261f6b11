"""What every back end shares: a codec's dimensions, the checks on its input, and the caller's state."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mindpace.errors import MindpaceError

Codes = NDArray[np.int64]
Floats = NDArray[np.float32]

REPOSITORIES = {"mimi": "kyutai/mimi", "encodec": "facebook/encodec_24khz"}


@dataclass
class State:
    """All that a decoder remembers, as arrays or tensors with one row per slot. `copy.deepcopy` forks it."""

    position: Any  # [batch]: frames decoded so far.
    tails: list[Any]  # [batch, steps, channels]: each convolution's last inputs, and an LSTM's memory.
    rings: list[Any]  # [batch, heads, capacity, head width]: keys and values, step i at i % capacity.

    def reset(self, slot: int) -> None:
        """Start a new stream in this slot. The rings can stay: a step never sees entries older than its stream."""
        if not 0 <= slot < len(self.position):
            raise MindpaceError(f"there is no slot {slot} in a state of {len(self.position)}")
        for memory in (self.position, *self.tails):
            memory[slot] = 0


@dataclass(frozen=True)
class Layout:
    """A codec's dimensions."""

    sample_rate: int
    frame_samples: int
    codebooks: int
    codebook_size: int
    latent_width: int
    step_frames: int  # The most frames that one pass takes.
    tails: list[list[int]]  # The shapes of one slot's state.
    rings: list[list[int]]

    def pieces(self, frames: int) -> list[slice]:
        """A call's frames, cut into passes. This bounds memory, and no pass laps a ring."""
        return [slice(start, start + self.step_frames) for start in range(0, frames, self.step_frames)]

    def check_batch(self, batch: int) -> None:
        if batch < 1:
            raise MindpaceError(f"a codec's state needs at least one slot, not {batch}")

    def chosen_codebooks(self, count: int | None) -> int:
        if count is not None and not 1 <= count <= self.codebooks:
            raise MindpaceError(f"this codec takes 1 to {self.codebooks} codebooks, not {count}")
        return count or self.codebooks

    def check_codes(self, codes: NDArray[Any], state: State) -> None:
        """Kernels index with codes and states unchecked, so whatever would read out of bounds stops here."""
        if codes.ndim != 3 or codes.dtype.kind not in "iu":
            raise MindpaceError(f"codes must be integers [batch, codebooks, frames], not {codes.dtype} {codes.shape}")
        if len(codes) != len(state.position):
            raise MindpaceError(f"codes for {len(codes)} slots do not fit a state of {len(state.position)}")
        if [list(tail.shape[1:]) for tail in state.tails] != self.tails or len(state.rings) != len(self.rings):
            raise MindpaceError("this state belongs to another codec")
        self.chosen_codebooks(codes.shape[1])
        if (wrong := codes[(codes < 0) | (codes >= self.codebook_size)]).size:
            raise MindpaceError(f"code {wrong[0]} is out of range: codes run from 0 to {self.codebook_size - 1}")

    def check_latents(self, latents: NDArray[Any]) -> None:
        if latents.ndim != 3 or latents.shape[2] != self.latent_width:
            raise MindpaceError(f"latents must be [batch, frames, {self.latent_width}], not {latents.shape}")
        if not np.isfinite(latents).all():
            raise MindpaceError("latents must be finite, and these hold NaN or infinity")


class Dimensions:
    """The part of a layout that callers need, as attributes."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.sample_rate = layout.sample_rate
        self.frame_samples = layout.frame_samples
        self.codebooks = layout.codebooks
        self.codebook_size = layout.codebook_size
        self.latent_width = layout.latent_width


class ArrayCodec(Protocol):
    """One stream at a time, on numpy arrays: what a voice needs."""

    sample_rate: int
    frame_samples: int
    codebooks: int
    latent_width: int

    def quantise(self, latents: Floats, codebooks: int | None = None) -> Codes:
        """Latents [frames, latent_width] -> codes [codebooks, frames]. All codebooks by default."""

    def init_state(self) -> Any: ...

    def decode(self, codes: Codes, state: Any) -> tuple[Floats, Any]:
        """Codes [codebooks, frames] -> audio [frames * frame_samples]. The state is updated in place."""
