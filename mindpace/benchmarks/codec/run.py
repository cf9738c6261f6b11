"""Runs the trials for a device, and reports."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from rich import box
from rich.console import Console
from rich.table import Table

from mindpace.audio.files import prepare_output
from mindpace.benchmarks.codec import cpu, gpu
from mindpace.benchmarks.codec.trials import Trial
from mindpace.benchmarks.reports import ABSENT, CAPTION, save_json
from mindpace.codec import has_cuda
from mindpace.codec.interface import REPOSITORIES
from mindpace.codec.pretrained import read
from mindpace.codec.random_weights import random_model
from mindpace.errors import MindpaceError
from mindpace.measures import percentile

FORMAT = 1


def run(
    model: str = "mimi",
    device: str = "cpu",
    threads: int = 2,
    steps: int = 100,
    random_weights: bool = False,
    moshi_python: Path | None = None,
    out: Path | None = None,
) -> None:
    """Time `steps` frames of each decoder, print the table, and write it to `out` as JSON."""
    faults = {
        f"--device is cpu or cuda, not {device!r}": device not in ("cpu", "cuda"),
        "--threads and --steps must be at least 1": min(threads, steps) < 1,
        "--random-weights goes with --model mimi or encodec": random_weights and model not in REPOSITORIES,
        "--moshi-python goes with --model mimi and --device cpu": moshi_python and (model, device) != ("mimi", "cpu"),
        "--device cuda needs an NVIDIA GPU, a CUDA build of torch, and triton": device == "cuda" and not has_cuda(),
    }
    for message, fault in faults.items():
        if fault:
            raise MindpaceError(message)
    if out:
        prepare_output(out)
    published = random_model(model) if random_weights else read(model)
    if device == "cuda":
        hardware, trials = torch.cuda.get_device_name(), gpu.measure(published, steps)
    else:
        hardware = f"{torch.cpu.get_capabilities()['cpu_name']}, {threads} threads"
        trials = cpu.measure(published, threads, steps, moshi_python)
    rows = _rows(trials)
    Console().print(_table(hardware, rows))
    if out:
        settings = {"model": model, "random_weights": random_weights, "hardware": hardware, "steps": steps}
        save_json(out, {"format": FORMAT, **settings, "rows": rows})


def _rows(trials: list[Trial]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    baselines = {trial.group: percentile(trial.times_ms, 50).value for trial in trials if trial.baseline}
    for trial in trials:
        median = percentile(trial.times_ms, 50)
        speed_up = baselines[trial.group] / median.value if trial.group in baselines else None
        errors = {"largest_error": trial.largest_error, "snr_db": trial.snr_db}
        rows.append({"group": trial.group, "name": trial.name, "ms": asdict(median), "speed_up": speed_up, **errors})
    return rows


def _table(title: str, rows: list[dict[str, Any]]) -> Table:
    table = Table("", "Median", "Speed-up", "Error", "SNR", box=box.SIMPLE_HEAD, title=title, caption=CAPTION)
    for group in dict.fromkeys(row["group"] for row in rows):
        table.add_row(group, style="bold")
        for row in (row for row in rows if row["group"] == group):
            median = "{value:.2f} [{low:.2f}, {high:.2f}]".format(**row["ms"])
            forms = {"speed_up": "{:.1f}x", "largest_error": "{:.0e}", "snr_db": "{:.0f} dB"}
            cells = [ABSENT if row[key] is None else form.format(row[key]) for key, form in forms.items()]
            table.add_row(f" {row['name']}", median, *cells)
    return table
