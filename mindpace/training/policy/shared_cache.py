"""One attention cache for many replies. They share each pass, and whatever they start with is computed once."""

from collections.abc import Generator, Mapping

import numpy as np

from mindpace.formulation.cache import Lane, Text
from mindpace.formulation.language_model import LanguageModel, Logits
from mindpace.training.packing import Tree

PASS_TOKENS = 512


class SharedCache:
    """A node of its tree is a slot of its memory. Nothing is freed until it is closed."""

    def __init__(self, model: LanguageModel) -> None:
        self.passes = self.computed = 0
        self._memory = model.new_memory()
        self._tree = Tree()
        self._wanted: dict[int, int] = {}  # For each node that was asked for, the one that will be computed.
        self._logits: dict[int, Logits] = {}

    def ask(self, text: Text) -> list[int]:
        """The nodes whose logits the next `run` will have."""
        path = self._tree.add(text.tokens)
        nodes = [path[position] for position in text.wanted]
        for node in nodes:
            if node not in self._wanted:  # Logits are too large to keep, so an old node is computed again.
                self._wanted[node] = node if node >= self.computed else self._tree.twin(node)
        return [self._wanted[node] for node in nodes]

    def run(self) -> None:
        self._logits = {}
        while (start := self.computed) < len(self._tree.tokens):
            stop = min(start + PASS_TOKENS, len(self._tree.tokens))
            nodes = [node for node in self._wanted.values() if start <= node < stop]
            visible = self._tree.visible(start, stop)
            positions, wanted = (visible.sum(axis=1) - 1).tolist(), [node - start for node in nodes]
            logits = self._memory.forward(self._tree.tokens[start:stop], positions, visible, wanted)
            self._logits |= dict(zip(nodes, logits, strict=True))
            self.computed = stop
        self._wanted = {}
        self.passes += 1

    def logits(self, nodes: list[int]) -> Logits:
        return np.stack([self._logits[node] for node in nodes])

    def close(self) -> None:
        self._memory.close()


class Share:
    """One reply's view of a shared cache. While it is `waiting`, the reply must rest."""

    def __init__(self, cache: SharedCache) -> None:
        self._cache = cache
        self._asked_at = -1

    @property
    def waiting(self) -> bool:
        return self._asked_at == self._cache.passes

    def follow(self, texts: Mapping[Lane, Text]) -> Generator[None, None, dict[Lane, Logits]]:
        asked = {lane: self._cache.ask(text) for lane, text in texts.items()}
        self._asked_at = self._cache.passes
        yield
        return {lane: self._cache.logits(nodes) for lane, nodes in asked.items()}

    def drop(self, lane: Lane) -> None:
        """Another reply may need the same tokens."""

    def close(self) -> None:
        """The cache belongs to whoever made it."""
