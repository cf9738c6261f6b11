"""A run's last word: its held-out figures, with their intervals."""

from collections.abc import Mapping
from dataclasses import asdict

from mindpace import atomic, checkpoints
from mindpace.measures import Estimate
from mindpace.training.run import AnyRun

RESULT, KIND, VERSION = "result.json", "training result", 1


def conclude(run: AnyRun, figures: Mapping[str, tuple[Estimate, int]]) -> None:
    """Each is a share, with the number of cases behind it."""
    if not run.accelerator.is_main_process:
        return
    kept = {name: asdict(estimate) | {"cases": cases} for name, (estimate, cases) in figures.items()}
    atomic.write(run.out / RESULT, checkpoints.describe(KIND, VERSION, kept).encode())
    for name, (estimate, cases) in figures.items():
        print(f"{name}: {estimate.value:.1%} of {cases} (95% interval: {estimate.low:.1%} to {estimate.high:.1%})")
