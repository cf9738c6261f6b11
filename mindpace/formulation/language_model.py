"""The seam for language models, and the one way in which a cache follows a changing prompt."""

from collections.abc import Generator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mindpace.formulation.chat import ChatFormat

Logits = NDArray[np.float32]

PREFILL_STEP = 32  # Tokens in one pass: about 50 ms on two cores, so that urgent work soon gets its turn.


class Cache(Protocol):
    """One call's attention state. To rewind it, delete from the end of `tokens`."""

    tokens: list[int]

    def extend(self, tokens: Sequence[int], wanted: Sequence[int]) -> Logits:
        """Append `tokens`. Returns [len(wanted), vocabulary]: the next-token logits at those offsets in them."""

    def close(self) -> None:
        """Free its memory."""


class LanguageModel(Protocol):
    chat: ChatFormat
    capacity: int
    """The most tokens that a cache holds."""

    def new_cache(self) -> Cache: ...


def follow(cache: Cache, tokens: Sequence[int], wanted: Sequence[int] = ()) -> Generator[None, None, Logits]:
    """Make `cache` hold `tokens`, computing only what it lacks. Returns the logits at the `wanted` positions.

    It yields between passes and then compares again, so other work may use the cache meanwhile.
    """
    needed_from = min(wanted, default=len(tokens) - 1)
    while True:
        differing = (index for index, (old, new) in enumerate(zip(cache.tokens, tokens, strict=False)) if old != new)
        start = min(next(differing, len(cache.tokens)), needed_from)
        del cache.tokens[start:]
        if needed_from - start <= PREFILL_STEP:
            return cache.extend(tokens[start:], [position - start for position in wanted])
        cache.extend(tokens[start : start + PREFILL_STEP], [])
        yield
