"""How long a caller would wait for each rollout's first sound."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mindpace.training.latency.source import LatencySource
from mindpace.training.policy.rollouts import Group

DIRECT, TWO_CORES = "direct", "two-cores"
SHIPPED = Path(__file__).with_name(f"{TWO_CORES}.jsonl")
PATIENCE_SECONDS = 600  # For a server's first turns to come through the broker.

Timing = Callable[[Group], list[float | None]]
"""In seconds. None for a rollout without sound."""


@contextmanager
def open_timing(origin: str) -> Iterator[Timing]:
    if origin == DIRECT:
        yield lambda group: [rollout.seconds for rollout in group.rollouts]
        return
    with LatencySource(str(SHIPPED) if origin == TWO_CORES else origin) as source:
        if source.is_live:
            print(f"Waiting for a server's turns at {source.name}", file=sys.stderr)
        source.model(PATIENCE_SECONDS if source.is_live else 0)

        def timing(group: Group) -> list[float | None]:
            model = source.model()  # One fit for all that are compared.
            return [model.first_packet_ms(each.work) / 1000 if each.work else None for each in group.rollouts]

        yield timing
        if origin != TWO_CORES:
            print(f"{source.name}: {source.window}", file=sys.stderr)
