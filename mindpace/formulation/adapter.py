"""The adapter: the encoder's features at 25 Hz to frames at 12.5 Hz, in the language model's embedding space."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mindpace.formulation.ears import BLOCK, STEP

PLACES = BLOCK // STEP
TRAITS = 16
DROPOUT = 0.35


class Listener(nn.Module):
    """Follows a turn across its blocks, so that it can tell a pace, or notice a second voice."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        # A few of Whisper's features are a hundred times larger than the others.
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.narrow = nn.Linear(2 * features, width)
        self.memory = nn.GRU(width, width, batch_first=True)
        self.traits = nn.Linear(width, TRAITS)

    def forward(self, features: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """[batch, 2 * frames, features] -> its memory and its traits' logits at each frame, and its last state."""
        pairs = ((features - self.centre) / self.spread).reshape(features.shape[0], -1, self.narrow.in_features)
        pairs = functional.dropout(pairs, DROPOUT, self.training)
        memory, state = self.memory(functional.gelu(self.narrow(pairs)), state)
        return memory, self.traits(memory), state


class Adapter(nn.Module):
    """A frame is a vector for its place in the block, moved by the listener's traits and by the rest of its memory.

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
        self.by_memory = nn.Parameter(torch.zeros(width, embedding))

    def forward(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """One block: [2 * frames, features] -> [frames, embedding]. A short block has the last places."""
        memory, logits, after = self.listener(features[None], state)
        first = PLACES - memory.shape[1]
        by_trait = ((logits[0, :, None].sigmoid() - 0.5) @ self.by_trait[first:])[:, 0]
        return self.gain * (self.by_place[first:] + by_trait + memory[0] @ self.by_memory / len(self.by_memory)), after
