"""The adapter: the encoder's features at 25 Hz to frames at 12.5 Hz, in the language model's embedding space."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mindpace.formulation.ears import BLOCK, STEP

PLACES = BLOCK // STEP
TRAITS = 16
HEADS = 4
FADE = 0.85  # A frame's weight in the recent past, against the next one's. That past is about half a second long.


class Listener(nn.Module):
    """Keeps running statistics of a turn across its blocks, so that it can tell a pace, or notice a second voice.

    Each head weighs the frames, and knows their recent mean, their overall mean, and how far the one has strayed from
    the other. A recurrent network in its place learns the training clips by heart.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        # A few of Whisper's features are far larger than the others.
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.narrow = nn.Linear(2 * features, width)
        self.mix = nn.Linear(3 * (width - HEADS), width)
        self.traits = nn.Linear(width, TRAITS)

    def blank(self) -> Tensor:
        """The state before a turn: the three sums of each head."""
        return self.centre.new_zeros(3, 1, HEADS, 1, self.narrow.out_features // HEADS)

    def forward(self, features: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """[batch, 2 * frames, features] -> at each frame, its details and its traits' logits; and the last state."""
        state = self.blank() if state is None else state
        pairs = ((features - self.centre) / self.scale).reshape(features.shape[0], -1, self.narrow.in_features)
        narrow = self.narrow(pairs)
        heads = narrow.reshape(*narrow.shape[:2], HEADS, -1).transpose(1, 2)
        weight = heads[..., :1].sigmoid()

        def weighed(values: Tensor) -> Tensor:
            return torch.cat([weight, weight * values], dim=-1)

        def mean(sums: Tensor) -> Tensor:
            return sums[..., 1:] / (sums[..., :1] + 0.1)

        times = torch.arange(narrow.shape[1], device=narrow.device)[:, None].float()
        fading = (FADE ** (times - times.T).abs()).tril()
        recent = fading @ weighed(heads[..., 1:]) + FADE ** (times + 1) * state[0]
        overall = weighed(heads[..., 1:]).cumsum(dim=2) + state[1]
        strayed = weighed((mean(recent) - mean(overall)).square()).cumsum(dim=2) + state[2]
        statistics = torch.cat([mean(recent) / 4, mean(overall), 4 * (mean(strayed) + 1e-3).sqrt()], dim=-1)
        summary = functional.gelu(self.mix(statistics.transpose(1, 2).flatten(2)))
        details = torch.cat([narrow, summary], dim=-1).tanh()
        return details, self.traits(summary), torch.stack([recent, overall, strayed])[..., -1:, :]


class Adapter(nn.Module):
    """A frame is a vector for its place in the block, moved by the listener's traits and by its details.

    The traits are few, and can be learnt without the language model. What it then has to teach is little more than a
    soft prompt for each, which a CPU can afford.
    """

    gain: Tensor

    def __init__(self, features: int, width: int, embedding: int) -> None:
        super().__init__()
        self.listener = Listener(features, width)
        self.register_buffer("gain", torch.ones(()))  # Lets one learning rate suit embeddings of any scale.
        self.by_place = nn.Parameter(torch.zeros(PLACES, embedding))
        self.by_trait = nn.Parameter(torch.zeros(PLACES, TRAITS, embedding))
        self.by_detail = nn.Parameter(torch.zeros(2 * width, embedding))

    def forward(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """One block: [2 * frames, features] -> [frames, embedding]. A short block has the last places."""
        details, logits, after = self.listener(features[None], state)
        first = PLACES - details.shape[1]
        by_trait = ((logits[0, :, None].sigmoid() - 0.5) @ self.by_trait[first:])[:, 0]
        by_detail = details[0] @ self.by_detail / self.by_detail.shape[0]
        return self.gain * (self.by_place[first:] + by_trait + by_detail), after
