"""`python -m mindpace.training.latency FILE`: the cost model of a turn log, and its held-out error."""

import sys
from pathlib import Path

from mindpace.errors import MindpaceError
from mindpace.training.latency.held_out import held_out_errors
from mindpace.training.latency.model import fit
from mindpace.training.latency.tail import Tail
from mindpace.training.latency.window import Window


def report(path: Path) -> str:
    window = Window()
    Tail(path, window.add).read(last=True)
    turns = window.turns()
    try:
        errors = held_out_errors(turns)
    except MindpaceError as error:
        raise MindpaceError(f"{path}: {error} ({window})") from error
    model = fit(turns)
    costs = ", ".join(f"{name} {cost:.1f}" for name, cost in model.costs._asdict().items())
    return (
        f"{window}\n"
        f"costs in ms: {costs}; end-of-turn wait {model.wait_ms:.0f}\n"
        f"held-out error over {len(turns)} turns: {errors.model}\n"
        f"of the work alone: {errors.work}\n"
        f"of a constant: {errors.constant}"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-") or "://" in sys.argv[1]:
        sys.exit("usage: python -m mindpace.training.latency TURN_LOG")
    try:
        print(report(Path(sys.argv[1])))
    except MindpaceError as error:
        sys.exit(f"mindpace: {error}")
