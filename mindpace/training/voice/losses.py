"""Examples as a batch, and how far the network is from them."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mindpace.articulation.design import Design
from mindpace.articulation.timing import FRAME, POINT, POINTS, place_steps
from mindpace.training.voice.examples import Example

UNFINISHED = 0.2  # The share of sentences that are cut short, as they are while a reply is still being written.
ROUND = 4  # Batches are padded to multiples of this, since the CPU compiles its kernels anew for each shape.
SEMANTIC_WEIGHT = 0.25  # The first half of the latents only has to pick one code; the second half picks all others.
PROSODY_WEIGHT = 0.25

Spoken = tuple[int, Example]  # With the speaker's number.


def losses(design: Design, device: torch.device, network: nn.Module, batch: Sequence[Spoken]) -> dict[str, Tensor]:
    """Each is a mean square, over phonemes or frames; that of the latents is a share of their variance."""
    rows = [_row(design, speaker, example) for speaker, example in batch]
    given = {name: _padded([row[name] for row in rows]).to(device) for name in rows[0]}
    speaker = torch.tensor([speaker for speaker, _ in batch], device=device)
    inputs = (given[name] for name in ("durations", "energy", "shift", "owners", "places", "pitch", "phase"))
    duration, pitch, energy, latents = network(given["phonemes"], speaker, *inputs)

    def mean(errors: Tensor, weights: Tensor) -> Tensor:
        return (errors * weights).sum() / weights.sum().clamp(min=1)

    phonemes = given["phonemes"] > 0
    figures = {
        "duration": mean((3 * torch.log((duration + FRAME / 2) / (given["own_durations"] + FRAME / 2))) ** 2, phonemes),
        "pitch": mean((4 * (pitch - given["own_pitch"])) ** 2, phonemes),
        "energy": mean(((energy - given["energy"]) / 10) ** 2, phonemes),
    }
    prosody = sum(figures.values())
    halves = (latents - given["latents"]).square().chunk(2, -1)
    for name, half, spread in zip(("semantic", "acoustic"), halves, design.spreads, strict=True):
        figures[name] = mean(half.mean(-1), given["frames"]) / spread**2
    total = figures["acoustic"] + SEMANTIC_WEIGHT * figures["semantic"] + PROSODY_WEIGHT * prosody
    return {"loss": total} | figures


def phoneme_pitch(example: Example) -> NDArray[np.float32]:
    """The speaker's own pitch at the middle of each phoneme."""
    middles = np.cumsum(example.durations) - example.durations / 2
    pitch = np.interp(middles / POINT, np.arange(len(example.pitch)), example.pitch) - example.variation[1] / 12
    return np.asarray(pitch, np.float32)


def _row(design: Design, speaker: int, example: Example) -> dict[str, NDArray[Any]]:
    known = slice(_known_phonemes(example))
    durations, (pace, shift) = example.durations[known], example.variation
    frames = round(durations.sum()) // FRAME
    owners, places = place_steps(durations, 0, frames)
    return {
        "phonemes": design.numbers(map(chr, example.phonemes[known].tolist())),
        "durations": durations,
        "energy": example.energy[known],
        "shift": np.full_like(durations, shift),
        "own_durations": durations * pace,
        "own_pitch": phoneme_pitch(example)[known] - np.float32(design.pitches[speaker]),
        "frames": np.ones(frames, np.float32),
        "owners": owners,
        "places": places,
        "pitch": example.pitch.reshape(-1, POINTS)[:frames],
        "phase": example.phase.reshape(-1, POINTS)[:frames],
        "latents": example.latents[:frames],
    }


def _known_phonemes(example: Example) -> int | None:
    spaces = np.flatnonzero(example.phonemes == ord(" ")).tolist()
    if not spaces or random.random() >= UNFINISHED:
        return None
    # Most cuts come early, as a reply's do. What is known ends with a space, or with the word after it.
    return int(spaces[int(len(spaces) * random.random() ** 1.5)]) + random.randint(0, 1)


def _padded(rows: list[NDArray[Any]]) -> Tensor:
    length = max(1, -(-max(map(len, rows)) // ROUND)) * ROUND
    batch = np.zeros((len(rows), length, *rows[0].shape[1:]), rows[0].dtype)
    for padded, row in zip(batch, rows, strict=True):
        padded[: len(row)] = row
    return torch.from_numpy(batch)
