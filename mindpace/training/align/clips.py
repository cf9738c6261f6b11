"""Rows gathered by their audio, and that audio's features, which the frozen encoder computes only once."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

from mindpace import atomic, models
from mindpace.audio.files import read_audio
from mindpace.core.clock import RATE
from mindpace.core.conversation import Frame
from mindpace.errors import MindpaceError
from mindpace.formulation.ear_network import EarNetwork
from mindpace.formulation.ears import BLOCK, LONGEST, STEP, blocks, cut
from mindpace.runtime.recording import MARGIN, trimmed
from mindpace.training.rows import Row, Turn

FEATURE = STEP // 2  # Samples to a feature.


@dataclass(frozen=True)
class Sound:
    file: Path
    """Its features, at half precision."""

    def features(self, *, brief: bool) -> list[tuple[Tensor, slice]]:
        """For each block, with the frames of it that are read."""
        stored = torch.from_numpy(np.load(self.file)).float()
        cuts = blocks(len(stored) * FEATURE, brief=brief)
        return [(stored[block.start // FEATURE : block.end // FEATURE], block.read) for block in cuts]

    def frames(self, ears: EarNetwork, *, words: bool) -> tuple[Frame, ...]:
        """As serving gives them, but with gradients."""
        served, device = ears.served(), ears.encoder.log_mel.waves.device
        frames: list[Frame] = []
        state = None
        for features, read in self.features(brief=served.is_brief(words)):
            with torch.autocast(device.type, enabled=False):
                vectors, state = ears.adapter(features.to(device), state)
            frames += map(Frame, vectors[read])
        return served.marked(frames)


@dataclass(frozen=True)
class Clip:
    """One sound, or the few of one turn, and all the rows that ask about it."""

    sounds: dict[Path, Sound]
    rows: list[Row]


def unanswered(row: Row) -> Sequence[Turn]:
    """The turns to which the last one replies. As in serving, only their sound is heard."""
    before = row.dialogue[:-1]
    return before[max((index + 1 for index, turn in enumerate(before) if turn.role == "assistant"), default=0) :]


def is_spoken(row: Row) -> bool:
    return any(turn.audio for turn in unanswered(row))


def check(row: Row) -> None:
    if row.split != "test" and not (row.messages[-1].role == "assistant" and is_spoken(row)):
        raise MindpaceError("a row must end in the assistant's reply to a turn with audio")


def gather(rows: Sequence[Row], ears: EarNetwork) -> list[Clip]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(turn.audio for turn in unanswered(row) if turn.audio)].append(row)
    folder = models.CACHE / "features" / _fingerprint(ears)
    listed = track(groups.items(), "Encoding audio", console=Console(stderr=True), disable=not groups)
    return [Clip({path: _encoded(path, ears, folder) for path in paths}, rows) for paths, rows in listed]


def _fingerprint(ears: EarNetwork) -> str:
    """Of the encoder's own weights, since a name may come to mean others."""
    digest = hashlib.sha256(repr((BLOCK, LONGEST, MARGIN, ears.encoder.tower.conv1.weight.dtype)).encode())
    for name, weight in ears.encoder.tower.named_parameters():
        if not name.startswith("proj."):  # Omni's projector, which is trained.
            digest.update(weight.flatten()[:256].float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


@torch.no_grad()
def _encoded(path: Path, ears: EarNetwork, folder: Path) -> Sound:
    try:
        file = folder / f"{hashlib.sha256(path.read_bytes()).hexdigest()[:24]}.npy"
    except OSError as error:
        raise MindpaceError(f"cannot read {path}: {error.strerror}") from error
    if not file.exists():
        audio, device = trimmed(read_audio(path, RATE)), ears.encoder.log_mel.waves.device
        pieces = (torch.as_tensor(cut(audio, block), device=device) for block in blocks(len(audio), brief=False))
        with atomic.replacing(file) as scratch:
            np.save(scratch, torch.cat([*map(ears.encoder, pieces)]).half().cpu().numpy())
    return Sound(file)
