"""One call's attention cache. Its lanes follow changing texts, share what they start with, and run in one pass."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from mindpace.core.conversation import Token
from mindpace.formulation.language_model import LanguageModel, Logits

Lane = Literal["speaker", "thinker"]

PREFILL_STEP = 32  # Tokens in one pass: about 50 ms on two cores, so that urgent work soon gets its turn.


@dataclass(frozen=True)
class Text:
    tokens: Sequence[Token]
    wanted: Sequence[int] = ()
    """The positions whose next-token logits are needed."""

    @property
    def needed_from(self) -> int:
        return min(self.wanted, default=len(self.tokens) - 1)


class Lanes(Protocol):
    """What a reply needs of a cache."""

    def follow(self, texts: Mapping[Lane, Text]) -> Generator[None, None, dict[Lane, Logits]]: ...

    def drop(self, lane: Lane) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class _Held:
    tokens: Sequence[Token] = ()
    slots: list[int] = field(default_factory=list)


class Cache:
    def __init__(self, model: LanguageModel) -> None:
        self._memory = model.new_memory()
        self._capacity = model.capacity
        self._lanes: dict[Lane, _Held] = {}

    def follow(self, texts: Mapping[Lane, Text]) -> Generator[None, None, dict[Lane, Logits]]:
        """Make each lane hold its text, computing only what no lane has. Returns the wanted logits.

        It yields between passes and then compares again, so other work may use the cache meanwhile.
        """
        while True:
            starts = {lane: self._longest_start(text) for lane, text in texts.items()}
            self._lanes |= starts
            behind = (lane for lane, text in texts.items() if text.needed_from - len(starts[lane].slots) > PREFILL_STEP)
            if (lane := next(behind, None)) is None:
                return self._extend(texts)
            self._extend({lane: Text(texts[lane].tokens[: len(starts[lane].slots) + PREFILL_STEP])})
            yield

    def drop(self, lane: Lane) -> None:
        self._lanes.pop(lane, None)

    def close(self) -> None:
        self._memory.close()

    def _longest_start(self, text: Text) -> _Held:
        best = _Held()
        for held in self._lanes.values():
            count = min(shared_length(held.tokens, text.tokens), text.needed_from)
            if count > len(best.slots):
                best = _Held(held.tokens[:count], held.slots[:count])
        return best

    def _extend(self, texts: Mapping[Lane, Text]) -> dict[Lane, Logits]:
        new = sum(len(text.tokens) - len(self._lanes[lane].slots) for lane, text in texts.items())
        if (used := self._close_gaps()) + new > self._capacity:
            self._lanes = {lane: self._lanes[lane] for lane in texts}  # The other is computed again if it is needed.
            used = self._close_gaps()
        if used + new > self._capacity:
            raise ValueError(f"{used + new} tokens do not fit a cache of {self._capacity}")
        tokens: list[Token] = []
        positions: list[int] = []
        wanted: list[int] = []
        visible = np.zeros((new, used + new), bool)
        extended = {}
        for lane, text in texts.items():
            slots, row = self._lanes[lane].slots, len(tokens)
            count = len(text.tokens) - len(slots)
            visible[row : row + count, slots] = True
            visible[row : row + count, used + row : used + row + count] = np.tri(count, dtype=bool)
            tokens += text.tokens[len(slots) :]
            positions += range(len(slots), len(text.tokens))
            wanted += [row + position - len(slots) for position in text.wanted]
            extended[lane] = _Held(list(text.tokens), [*slots, *range(used + row, used + row + count)])
        logits = self._memory.forward(tokens, positions, visible, wanted)
        self._lanes |= extended
        return dict(
            zip(texts, np.split(logits, np.cumsum([len(text.wanted) for text in texts.values()])), strict=False)
        )

    def _close_gaps(self) -> int:
        """Move the slots in use to the front, and count them. A key has its position in it, so any slot will do."""
        live = sorted({slot for held in self._lanes.values() for slot in held.slots})
        if live and live[-1] >= len(live):
            gap = next(index for index, slot in enumerate(live) if index != slot)
            self._memory.move(live[gap:], gap)
            moved = {slot: index for index, slot in enumerate(live)}
            for lane, held in self._lanes.items():
                self._lanes[lane] = _Held(held.tokens, [moved[slot] for slot in held.slots])
        return len(live)


def shared_length(first: Sequence[Token], second: Sequence[Token]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))
