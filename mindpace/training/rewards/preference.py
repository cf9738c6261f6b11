"""A learnt prosody reward. It reads only the course of pitch and energy, so a voice's timbre cannot sway it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mindpace import checkpoints
from mindpace.errors import MindpaceError
from mindpace.training import state
from mindpace.training.rewards.bradley_terry import bradley_terry_reward
from mindpace.training.rewards.prosody import Prosody

KIND, VERSION = "reward model", 1
DILATIONS = (1, 3, 9)  # Together they span 0.85 s: a few syllables, or a pause.
TYPICAL_OCTAVES = 0.25


class _Contour(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        sizes = (1, *[width] * len(DILATIONS))
        self.layers = nn.ModuleList(
            nn.Conv1d(size, width, 5, dilation=gap, padding="same") for size, gap in zip(sizes, DILATIONS, strict=False)
        )

    def forward(self, series: Sequence[Tensor]) -> Tensor:
        """[series, 2 * width]: each feature's mean and peak over time. Padding has no part in them."""
        hidden = pad_sequence(list(series), batch_first=True)[:, None]
        real = pad_sequence([torch.ones_like(each) for each in series], batch_first=True)[:, None]
        for layer in self.layers:
            hidden = layer(hidden).relu() * real
        return torch.cat([hidden.sum(-1) / real.sum(-1), hidden.amax(-1)], dim=-1)


class RewardModel(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.pitch, self.energy = _Contour(width), _Contour(width)
        self.head = nn.Sequential(nn.Linear(4 * width, width), nn.ReLU(), nn.Linear(width, 1))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        _, arrays = checkpoints.load(Path(folder), KIND, VERSION)
        try:
            model = cls(len(arrays["head.0.bias"]))
            model.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        except (KeyError, RuntimeError) as error:
            raise MindpaceError(f"the weights in {folder} are not those of a reward model") from error
        return model.eval()

    def save(self, folder: Path) -> None:
        checkpoints.save(folder, KIND, VERSION, {"width": self.width}, state.as_arrays(self))

    def forward(self, clips: Sequence[Prosody]) -> Tensor:
        """[clips] scores. Their differences are log-odds of being preferred."""
        like = next(self.parameters())
        pitch = self.pitch([like.new_tensor(clip.pitch / TYPICAL_OCTAVES) for clip in clips])
        energy = self.energy([like.new_tensor(4 * clip.energy - 1) for clip in clips])
        scores: Tensor = self.head(torch.cat([pitch, energy], dim=-1))[:, 0]
        return scores

    @torch.no_grad()
    def reward(self, prosody: Prosody | None) -> float:
        """0 for audio without a voice."""
        return bradley_terry_reward(self([prosody])).item() if prosody else 0.0
