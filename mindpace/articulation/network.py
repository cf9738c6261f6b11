"""The RVQ voice's two networks. Training runs them in torch, and serving runs their export.

Both are convolutions of a known reach, so a window of a sentence gives what the whole sentence would. Durations are in
samples, pitch is log2 of Hz and energy is in dB.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mindpace import checkpoints
from mindpace.articulation.design import FRAME_KERNEL, KIND, PHONEME_KERNEL, PROSODY_KERNEL, VERSION, Design
from mindpace.articulation.timing import FRAME, POINTS, STEP, STEPS
from mindpace.errors import MindpaceError

DROPOUT, PROSODY_DROPOUT = 0.1, 0.2
HARMONICS = 4
PITCH_BANDS = torch.arange(5.75, 9.2, 1 / 8)  # 54 to 560 Hz


class Block(nn.Module):
    """A depthwise convolution, then a gated feed-forward layer, on [batch, time, width]."""

    def __init__(self, width: int, kernel: int, dropout: float, dilation: int = 1, *, causal: bool = False) -> None:
        super().__init__()
        span = (kernel - 1) * dilation
        self.padding = (span, 0) if causal else (span // 2, span // 2)
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Conv2d(width, width, (1, kernel), dilation=(1, dilation), groups=width, bias=False)
        self.gate, self.up = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)
        nn.init.zeros_(self.down.weight)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, present: Tensor | None = None) -> Tensor:
        own = self.norm(hidden) if present is None else self.norm(hidden) * present
        # As an image one row high, the convolution runs channels-last, with no copy.
        image = functional.pad(own, (0, 0, *self.padding))[:, None].permute(0, 3, 1, 2)
        mixed = self.dropout(own + self.mix(image).permute(0, 2, 3, 1)[:, 0])
        change: Tensor = self.down(functional.silu(self.gate(mixed)) * self.up(mixed))
        return hidden + change


class Prosody(nn.Module):
    """Phonemes [batch, phonemes] and speaker [batch] -> duration, pitch and energy, each [batch, phonemes].

    The pitch is counted from the speaker's mean. Phonemes that end with no stop are a sentence that will go on.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        width = design.shape.prosody_width
        self.symbols = nn.Embedding(len(design.symbols) + 1, width)
        self.speakers = nn.Embedding(len(design.speakers), width)
        self.blocks = nn.ModuleList(
            Block(width, PROSODY_KERNEL, PROSODY_DROPOUT, each) for each in design.shape.prosody_dilations
        )
        self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3))

    def forward(self, phonemes: Tensor, speaker: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden = self.symbols(phonemes) + self.speakers(speaker)[:, None]
        for block in self.blocks:
            hidden = block(hidden, (phonemes > 0)[..., None])
        duration, pitch, energy = self.out(hidden).float().unbind(-1)
        return FRAME * torch.exp(duration / 2 - 0.3), pitch / 4, 10 * energy - 25


class Acoustics(nn.Module):
    """Phonemes with their prosody -> the codec's latents [batch, frames, width]."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        shape = design.shape
        narrow, wide = shape.phoneme_width, shape.frame_width
        self.symbols = nn.Embedding(len(design.symbols) + 1, narrow)
        self.speakers = nn.Embedding(len(design.speakers), narrow)
        self.delivery = nn.Linear(3, narrow)
        self.phoneme_blocks = nn.ModuleList(Block(narrow, PHONEME_KERNEL, DROPOUT) for _ in range(shape.phoneme_blocks))
        self.phoneme_out = nn.Sequential(nn.LayerNorm(narrow), nn.Linear(narrow, narrow))
        self.place = nn.Linear(5 + len(PITCH_BANDS), narrow)
        self.stack = nn.Linear(STEPS * narrow, wide)
        self.source = nn.Linear(2 * HARMONICS * POINTS, wide)
        self.frame_blocks = nn.ModuleList(
            Block(wide, FRAME_KERNEL, DROPOUT, causal=True) for _ in range(shape.frame_blocks)
        )
        self.out = nn.Sequential(nn.LayerNorm(wide), nn.Linear(wide, design.latent_width))
        self.centre = nn.Buffer(torch.zeros(design.latent_width))
        self.spread = nn.Buffer(
            torch.tensor(design.spreads).repeat_interleave(design.latent_width // 2), persistent=False
        )

    def forward(
        self,
        phonemes: Tensor,  # [batch, phonemes]
        speaker: Tensor,  # [batch]
        durations: Tensor,  # [batch, phonemes]
        energy: Tensor,  # [batch, phonemes]
        shift: Tensor,  # [batch, phonemes]: the semitones by which the formants move
        owners: Tensor,  # [batch, frames, STEPS]: see `timing.place_steps`
        places: Tensor,  # [batch, frames, STEPS, 2]
        pitch: Tensor,  # [batch, frames, POINTS]
        phase: Tensor,  # [batch, frames, POINTS]
    ) -> Tensor:
        delivery = torch.stack([2 * torch.log(durations / FRAME + 0.2), (energy + 25) / 10, shift / 2], dim=-1)
        hidden = self.symbols(phonemes) + self.speakers(speaker)[:, None] + self.delivery(delivery)
        for block in self.phoneme_blocks:
            hidden = block(hidden, (phonemes > 0)[..., None])
        hidden = self.phoneme_out(hidden)

        first = torch.arange(owners.shape[0], device=owners.device)[:, None, None] * phonemes.shape[1]
        steps = functional.embedding(owners + first, hidden.flatten(0, 1))
        step_pitch = pitch.reshape(*owners.shape, POINTS // STEPS).mean(-1, keepdim=True)
        bands = torch.exp(-torch.square(6 * (step_pitch - PITCH_BANDS.to(pitch.device))))
        share = places[..., :1] / (places.sum(-1, keepdim=True) + 1)
        near_edge = [torch.exp(-places / STEP), torch.exp(-places / FRAME)]
        steps = functional.silu(steps + self.place(3 * torch.cat([share, *near_edge, bands], dim=-1)))

        # The latents hold the phase of the low harmonics. A regression that is not told it would average them away.
        angles = torch.cat([phase * harmonic for harmonic in range(1, HARMONICS + 1)], dim=-1)
        hidden = self.stack(steps.flatten(2)).float() + self.source(torch.cat([angles.sin(), angles.cos()], dim=-1))
        for block in self.frame_blocks:
            hidden = block(hidden)
        latents: Tensor = self.out(hidden)
        return self.centre + self.spread * latents


class Network(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.prosody = Prosody(design)
        self.acoustics = Acoustics(design)

    def forward(self, phonemes: Tensor, speaker: Tensor, *given: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For training: the predicted prosody, and the latents for the prosody that is given."""
        duration, pitch, energy = self.prosody(phonemes, speaker)
        return duration, pitch, energy, self.acoustics(phonemes, speaker, *given)


def load_network(folder: Path) -> Network:
    network = Network(Design.read(folder))
    _, arrays = checkpoints.load(folder, KIND, VERSION)
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise MindpaceError(f"the weights in {folder} do not fit its {checkpoints.DESCRIPTION}") from error
    return network.eval()
