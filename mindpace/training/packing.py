"""Packs lessons into one pass as a tree, so that what they start with is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mindpace.core.conversation import Token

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

    def logits(self, network: nn.Module, nodes: Sequence[int]) -> Tensor:
        """[nodes, vocabulary]. A token sees only those on its path from the root."""
        tokens = [*self.tokens, *[0] * (-len(self.tokens) % PADDING)]
        visible = np.eye(len(tokens), dtype=bool)
        for node, parent in enumerate(self._parents):
            if parent >= 0:
                visible[node] |= visible[parent]
        wanted = [*nodes, *[0] * (-len(nodes) % PADDING)]
        logits: Tensor = network(tokens, (visible.sum(axis=1) - 1).tolist(), visible, wanted)
        return logits[: len(nodes)]


def cross_entropy(network: nn.Module, lessons: Sequence[Lesson]) -> Tensor:
    """The mean over learnt tokens, each times its weight. One that several lessons share counts once."""
    tree = Tree()
    weights: dict[tuple[int, int], float] = {}
    for lesson in lessons:
        weights |= dict(zip(tree.teach(lesson), chain(lesson.weights, repeat(1.0)), strict=False))
    nodes, labels = zip(*weights, strict=True)
    logits = tree.logits(network, nodes)
    losses = functional.cross_entropy(logits, torch.as_tensor(labels, device=logits.device), reduction="none")
    return (losses * losses.new_tensor(list(weights.values()))).mean()
