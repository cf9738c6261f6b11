"""Packs lessons into one pass as a tree, so that what they start with is computed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat

import numpy as np
import torch
from torch import Tensor, nn

from mindpace.core.conversation import Token
from mindpace.formulation.language_model import Mask

PADDING = 32  # A CPU builds its matrix kernels anew for each length that it has not seen.


@dataclass(frozen=True)
class Lesson:
    given: Sequence[Token]
    learnt: Sequence[int]
    weights: Sequence[float] = ()
    """Of the first learnt tokens. The others count 1."""


@dataclass
class Tree:
    tokens: list[Token] = field(default_factory=list)
    _parents: list[int] = field(default_factory=list)
    _children: dict[tuple[int, Token], int] = field(default_factory=dict)

    def add(self, tokens: Sequence[Token]) -> list[int]:
        """The node of each token."""
        nodes, parent = [], -1
        for token in tokens:
            node = self._children.setdefault((parent, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self._parents.append(parent)
            nodes.append(parent := node)
        return nodes

    def teach(self, lesson: Lesson) -> list[tuple[int, int]]:
        """Each token to be learnt, after the node that predicts it."""
        nodes = self.add([*lesson.given, *lesson.learnt[:-1]])
        return list(zip(nodes[len(lesson.given) - 1 :], lesson.learnt, strict=True))

    def twin(self, node: int) -> int:
        """A new leaf with the same path."""
        self.tokens.append(self.tokens[node])
        self._parents.append(self._parents[node])
        return len(self.tokens) - 1

    def visible(self, start: int, stop: int) -> Mask:
        """[stop - start, stop]: the nodes on each one's path from the root. Padding past the last sees only itself."""
        visible = np.eye(stop - start, stop, start, dtype=bool)
        for row, parent in zip(visible, self._parents[start:stop], strict=False):
            if parent >= start:
                row |= visible[parent - start]
            while 0 <= parent < start:
                row[parent], parent = True, self._parents[parent]
        return visible

    def log_probs(self, network: nn.Module, steps: Sequence[tuple[int, int]], temperature: float = 1) -> Tensor:
        """Of each token after its node."""
        nodes, labels = zip(*steps, strict=True)
        rows = {node: row for row, node in enumerate(dict.fromkeys(nodes))}
        logits = self.logits(network, list(rows))
        logits = logits if temperature == 1 else logits / temperature
        return logits.log_softmax(-1)[[rows[node] for node in nodes], list(labels)]

    def logits(self, network: nn.Module, nodes: Sequence[int]) -> Tensor:
        """[nodes, vocabulary]."""
        return self._run(network, nodes)

    def states(self, network: nn.Module, nodes: Sequence[int]) -> Tensor:
        """[nodes, width]: what the model's head would get."""
        return self._run(partial(network, head=False), nodes)

    def path(self, node: int) -> list[Token]:
        """From the root to it."""
        tokens = []
        while node >= 0:
            tokens.append(self.tokens[node])
            node = self._parents[node]
        return tokens[::-1]

    def _run(self, network: Callable[..., Tensor], nodes: Sequence[int]) -> Tensor:
        """A token sees only those on its path from the root."""
        tokens = [*self.tokens, *[0] * (-len(self.tokens) % PADDING)]
        visible = self.visible(0, len(tokens))
        wanted = [*nodes, *[0] * (-len(nodes) % PADDING)]
        return network(tokens, (visible.sum(axis=1) - 1).tolist(), visible, wanted)[: len(nodes)]


def cross_entropy(network: nn.Module, lessons: Sequence[Lesson]) -> Tensor:
    """The mean over learnt tokens, each times its weight. One that several lessons share counts once."""
    tree = Tree()
    weights: dict[tuple[int, int], float] = {}
    for lesson in lessons:
        weights |= dict(zip(tree.teach(lesson), chain(lesson.weights, repeat(1.0)), strict=False))
    losses = -tree.log_probs(network, list(weights))
    return (losses * losses.new_tensor(list(weights.values()))).mean()


def summed_log_probs(network: nn.Module, lessons: Sequence[Lesson]) -> Tensor:
    """[lessons]: the log-probability of all that each teaches."""
    tree = Tree()
    log_probs = tree.log_probs(network, [step for lesson in lessons for step in tree.teach(lesson)])
    return torch.stack([part.sum() for part in torch.split(log_probs, [len(lesson.learnt) for lesson in lessons])])
