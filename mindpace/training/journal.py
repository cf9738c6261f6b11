"""A run's figures: `metrics.jsonl`, one line for each logged step, and their plot."""

import json
import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mindpace import atomic
from mindpace.errors import MindpaceError

METRICS, PLOT = "metrics.jsonl", "metrics.png"
HELD_OUT = "held_out_"
COLUMNS = 3

Row = dict[str, Any]


def read(out: Path) -> list[Row]:
    rows = []
    for line in (out / METRICS).read_bytes().splitlines() if (out / METRICS).exists() else []:
        with suppress(ValueError):  # A kill can cut the last line short.
            rows.append(json.loads(line))
    return rows


def append(out: Path, row: Row) -> None:
    try:
        with (out / METRICS).open("ab") as file:
            file.write(_line(row))
    except OSError as error:
        raise MindpaceError(f"cannot write {out / METRICS}: {error.strerror}") from error


def rewind(out: Path, stage: str, done: int) -> None:
    """Forget the steps after a stage's checkpoint, since they will be taken again."""
    kept = [row for row in read(out) if row["stage"] != stage or (done and row["step"] <= done)]
    atomic.write(out / METRICS, b"".join(map(_line, kept)))


def plot(out: Path) -> None:
    """A panel for each figure of each stage, with its held-out value beside its training value."""
    panels: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in read(out):
        stage, step = row.pop("stage"), row.pop("step")
        for name, value in row.items():
            curve = "held out" if name.startswith(HELD_OUT) else "training"
            panels[f"{stage}: {name.removeprefix(HELD_OUT)}"][curve][step] = value
    rows = math.ceil(len(panels) / COLUMNS)
    figure = Figure(figsize=(4 * COLUMNS, 2.8 * rows), layout="constrained")
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, COLUMNS, number, title=title, xlabel="step")
        for curve, points in curves.items():
            axes.plot(list(points), list(points.values()), "C1o-" if curve == "held out" else "C0-", label=curve)
        axes.legend()
    with atomic.replacing(out / PLOT) as scratch:
        figure.savefig(scratch, dpi=80)


def _line(row: Row) -> bytes:
    return f"{json.dumps(row)}\n".encode()
