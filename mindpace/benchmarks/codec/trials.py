"""Times decoders in turns, and compares their audio. Needs only torch."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mindpace.codec.interface import ArrayCodec, Layout

TURN_STEPS = 10
GROUP_FRAMES = 10
FILL_FRAMES = 130  # More than Mimi's attention window, so that steps are timed at their slowest.


@dataclass
class Trial:
    """One row of a report."""

    group: str
    name: str
    step: Callable[[], float]  # Does the work once, and returns the seconds it took.
    baseline: bool = False  # Whether its group's speed-ups are measured against it.
    largest_error: float | None = None
    snr_db: float | None = None
    times_ms: list[float] = field(default_factory=list)

    def compare(self, audio: Tensor, reference: Tensor) -> "Trial":
        self.largest_error, self.snr_db = float((audio - reference).abs().max()), snr_db(audio, reference)
        return self


def timed(work: Callable[[], object], before: Callable[[], object] = lambda: None) -> Callable[[], float]:
    def step() -> float:
        before()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return step


def as_served(title: str, codec: ArrayCodec, codes: Tensor, before: Callable[[], object] = lambda: None) -> list[Trial]:
    """A voice's calls."""
    first, group = codes[0, :, :1].numpy(), codes[0, :, :GROUP_FRAMES].numpy()
    latents = np.random.default_rng(0).standard_normal((GROUP_FRAMES, codec.latent_width), np.float32)
    _, state = codec.decode(codes[0].numpy(), codec.init_state())
    work: dict[str, Callable[[], object]] = {
        "quantise 1 frame": lambda: codec.quantise(latents[:1]),
        "decode a first frame": lambda: codec.decode(first, codec.init_state()),
        f"quantise {GROUP_FRAMES} frames": lambda: codec.quantise(latents),
        f"decode {GROUP_FRAMES} later frames": lambda: codec.decode(group, state),
    }
    return [Trial(title, name, timed(call, before)) for name, call in work.items()]


def take_turns(trials: list[Trial], steps: int) -> None:
    """Short turns spread a machine's drift over all trials. A turn's first step only warms caches and threads."""
    for done in range(0, steps, TURN_STEPS):
        for trial in trials:
            trial.step()
            trial.times_ms += [1000 * trial.step() for _ in range(min(TURN_STEPS, steps - done))]


def random_codes(layout: Layout, batch: int, frames: int, seed: int = 0) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(layout.codebook_size, (batch, layout.codebooks, frames), generator=generator)


def snr_db(audio: Tensor, reference: Tensor) -> float:
    return float(10 * torch.log10(reference.square().sum() / (audio - reference).square().sum()))
