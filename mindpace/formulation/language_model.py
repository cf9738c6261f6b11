"""The seam for language models that run in this process."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mindpace.core.conversation import Token
from mindpace.formulation.chat import ChatFormat

Logits = NDArray[np.float32]
Mask = NDArray[np.bool_]

CAPACITY = 4096


class Memory(Protocol):
    """One call's attention keys and values, in numbered slots. `cache.Cache` knows which token is in which."""

    def forward(
        self, tokens: Sequence[Token], positions: Sequence[int], visible: Mask, wanted: Sequence[int]
    ) -> Logits:
        """One pass. `visible` is [tokens, slots]: what each token attends to. The tokens fill its last slots.

        Returns [len(wanted), vocabulary]: the next-token logits at those offsets in `tokens`.
        """

    def move(self, slots: Sequence[int], start: int) -> None:
        """Put what these slots hold in a row from `start`."""

    def close(self) -> None:
        """Free it."""


class LanguageModel(Protocol):
    chat: ChatFormat
    capacity: int
    """The slots in a memory."""

    def new_memory(self) -> Memory: ...
