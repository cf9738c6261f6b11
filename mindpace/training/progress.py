"""Shows how a stage is going."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from mindpace.training import journal
from mindpace.training.run import Run

Figures = dict[str, float]


def averaged(many: Sequence[Mapping[str, float | None]]) -> Figures:
    """Each figure's mean over those that have it."""
    values: dict[str, list[float]] = {}
    for figures in many:
        for name, value in figures.items():
            if value is not None:
                values.setdefault(name, []).append(value)
    # `fmean` would raise for infinities of both signs, which the loop must get to see.
    return {name: sum(each) / len(each) for name, each in values.items()}


class StageLog:
    """Sends a stage's figures to the terminal, the journal and Accelerate's trackers, from the main process."""

    def __init__(self, run: Run[Any], stage: str, steps: int, done: int) -> None:
        self._run = run
        self._stage = stage
        self._steps = steps
        self._main = run.accelerator.is_main_process
        self._unwritten: list[Figures] = []
        columns = stage, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, "{task.description}", console=Console(stderr=True, quiet=not self._main))
        self._task = self._bar.add_task("", total=steps, completed=done)
        if self._main:
            journal.rewind(run.out, stage, done)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def add(self, step: int, figures: Figures) -> None:
        self._unwritten.append(figures)
        self._bar.update(self._task, completed=step, description=f"loss {figures['loss']:.4g}")

    def write(self, step: int, held_out: Figures) -> None:
        """One row: the means of the steps since the last one."""
        row, self._unwritten = averaged(self._unwritten) | held_out, []
        if self._main:
            journal.append(self._run.out, {"stage": self._stage, "step": step} | row)
        self._run.accelerator.log({f"{self._stage}/{name}": value for name, value in row.items()}, step=step)
        if held_out:
            shown = ", ".join(f"{name} {value:.4g}" for name, value in row.items() if name in {"loss", *held_out})
            self._bar.console.print(f"{self._stage} {step}/{self._steps}: {shown}", highlight=False, soft_wrap=True)
