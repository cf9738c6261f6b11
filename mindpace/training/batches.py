"""Which examples each step sees. It follows from the seed alone, so a run can go on from any step."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

POOL = 32  # Batches whose examples are sorted by length together. A larger pool pads less, and mixes less.


def batches(
    examples: int, size: int, seed: int, *, skip: int = 0, lengths: Sequence[int] | None = None
) -> Iterator[list[int]]:
    """Full batches of indices, without end. Each pass has a new order, and leaves out what does not fill a batch."""
    size = min(size, examples)
    per_pass = examples // size
    passes, skip = divmod(skip, per_pass)
    for number in count(passes):
        random = np.random.default_rng([seed, number])
        order = random.permutation(examples)[: per_pass * size].tolist()
        if lengths is not None:
            pools = (order[start : start + POOL * size] for start in range(0, len(order), POOL * size))
            order = [index for pool in pools for index in sorted(pool, key=lengths.__getitem__)]
        yield from random.permutation(np.reshape(order, (per_pass, size)))[skip:].tolist()
        skip = 0
