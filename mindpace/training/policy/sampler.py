"""Draws a reply's tokens, and remembers each draw for the update."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from mindpace.core.conversation import Token
from mindpace.errors import MindpaceError
from mindpace.formulation.language_model import Logits
from mindpace.training.packing import Tree


@dataclass(frozen=True)
class Draw:
    node: int
    """All that came before, in the group's tree."""
    token: int
    log_prob: float


@dataclass
class Sampler:
    """Tokens that the writer fills in by itself never come here, so they are not taken for the policy's choices."""

    tree: Tree
    temperature: float
    """0 takes the likeliest."""
    random: Random
    draws: list[Draw] = field(default_factory=list)

    def __call__(self, tokens: Sequence[Token], logits: Logits) -> int:
        token = int(logits.argmax())
        if not math.isfinite(logits[token]):
            raise MindpaceError("the model's logits are not finite. Try a lower learning_rate")
        log_prob = 0.0
        if self.temperature:
            scores = (logits - logits[token]) / self.temperature
            totals = np.exp(scores).cumsum(dtype=np.float64)
            token = int(totals.searchsorted(self.random.random() * totals[-1], side="right"))
            log_prob = float(scores[token]) - math.log(totals[-1])
        if logits.min() > -math.inf:  # Else the writer has ruled some out, and these were not the policy's odds.
            self.draws.append(Draw(self.tree.add(tokens)[-1], token, log_prob))
        return token
