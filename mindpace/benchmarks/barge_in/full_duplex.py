"""Plays a folder of `input.wav` files, laid out as in Full-Duplex-Bench, and records the aligned answers."""

import asyncio
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from rich.console import Console

from mindpace import atomic
from mindpace.audio.files import read_audio, write_audio
from mindpace.audio.folders import read_text
from mindpace.benchmarks.barge_in.lineup import Server, line_up
from mindpace.benchmarks.barge_in.overlaps import Overlaps, measure_overlaps
from mindpace.benchmarks.barge_in.results import FORMAT_VERSION, Store
from mindpace.benchmarks.barge_in.scenarios import BargeInSettings
from mindpace.benchmarks.cases import RATE
from mindpace.benchmarks.reports import ABSENT, ms_with_interval, rate_with_interval, save_json, side_by_side
from mindpace.clients.realtime import CallFailed
from mindpace.clients.terminal import printable
from mindpace.errors import MindpaceError
from mindpace.measures import percentile, proportion

USER_END = {"turn_taking.json": 0, "interrupt.json": 1}  # Which of the first entry's two times ends the user's turn.


@dataclass(frozen=True)
class Sample:
    name: Path
    """Its folder, from the root. The folder above names the task."""
    input: Path
    user_end: float | None
    interrupts: bool


def bench_full_duplex(
    urls: Sequence[str], folder: Path, out: Path, limit: int | None, api_key: str | None, settings: BargeInSettings
) -> None:
    servers = line_up(urls, api_key, settings)
    samples = _find_samples(folder, out, limit)
    Store(out, settings)
    for server in servers:
        if not all(_output(out, server, sample).exists() for sample in samples):
            server.check()
    rows = {server.name: _measure(server, samples, out) for server in servers}
    listed = [
        {
            "server": server,
            "samples": [{"name": name.as_posix(), **(asdict(row) if row else {"failed": True})} for name, row in found],
        }
        for server, found in rows.items()
    ]
    report = {"format_version": FORMAT_VERSION, "benchmark": "full-duplex", "settings": asdict(settings)}
    save_json(out / "full-duplex.json", {**report, "servers": listed})
    Console().print(side_by_side(list(rows), [_cells(found) for found in rows.values()]))


def _find_samples(folder: Path, out: Path, limit: int | None) -> list[Sample]:
    if limit is not None and limit < 1:
        raise MindpaceError(f"--limit must be at least 1, not {limit}")
    if not folder.is_dir():
        raise MindpaceError(f"{folder} is not a folder")
    tasks: dict[Path, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        # The results' folder holds copies of the inputs, and may lie inside this one.
        if path.name.lower() == "input.wav" and not path.resolve().is_relative_to(out.resolve() / "full-duplex"):
            tasks.setdefault(path.parent.parent, []).append(path)
    if not tasks:
        raise MindpaceError(f"{folder} holds no input.wav, in itself or below")
    return [_sample(folder, path) for paths in tasks.values() for path in paths[:limit]]


def _sample(root: Path, path: Path) -> Sample:
    read_audio(path, RATE)  # A damaged file should show before the first call.
    name = path.parent.relative_to(root)
    for note in path.parent.iterdir():
        if (index := USER_END.get(note.name.lower())) is not None:
            try:
                end = float(json.loads(read_text(note))[0]["timestamp"][index])
            except (ValueError, LookupError, TypeError):
                end = math.nan
            if not 0 <= end < math.inf:
                raise MindpaceError(f"{note}, key timestamp: expected a list whose first entry has two times there")
            return Sample(name, path, end, interrupts=index == 1)
    return Sample(name, path, None, interrupts=False)


def _output(out: Path, server: Server, sample: Sample) -> Path:
    return out / "full-duplex" / server.folder / sample.name / "output.wav"


def _measure(server: Server, samples: list[Sample], out: Path) -> list[tuple[Path, Overlaps | None]]:
    """A sample whose call failed has no output and no figures, and is tried again by the next run."""
    if waiting := [sample for sample in samples if not _output(out, server, sample).exists()]:
        with server.line() as line:
            for number, sample in enumerate(waiting, 1):
                try:
                    played, outcome = asyncio.run(line.record(read_audio(sample.input, RATE))), "recorded"
                except CallFailed as error:
                    outcome = f"failed; {error}"
                else:
                    output = _output(out, server, sample)
                    # With the input and its notes beside the output, the set's own scripts run on the new folder.
                    for source in [sample.input, *sample.input.parent.glob("*.json")]:
                        if source.name != "output.json":
                            atomic.write(output.with_name(source.name), source.read_bytes())
                    with atomic.replacing(output) as scratch:
                        write_audio(scratch, played, RATE)
                print(printable(f"{server.name}: {number}/{len(waiting)} {sample.name}: {outcome}"), file=sys.stderr)
    return [(sample.name, _overlaps(sample, _output(out, server, sample))) for sample in samples]


def _overlaps(sample: Sample, output: Path) -> Overlaps | None:
    if not output.exists():
        return None
    user, server = read_audio(sample.input, RATE), read_audio(output, RATE)
    return measure_overlaps(user, server, sample.user_end, only_later=sample.interrupts)


def _cells(rows: list[tuple[Path, Overlaps | None]]) -> dict[str, str]:
    cells = {}
    for task in dict.fromkeys(name.parent for name, _ in rows):
        found = [row for name, row in rows if name.parent == task and row]
        taken, prefix = sum(row.takeover for row in found), f"{printable(task.as_posix())}: " if task.name else ""
        rate = f"{taken}/{len(found)} {rate_with_interval(proportion(taken, len(found)))}" if found else ABSENT
        cells[f"{prefix}Takeovers"] = rate
        for label, times in {
            "Latency": [row.latency_ms for row in found if row.latency_ms is not None],
            "Overlap": [ms for row in found for ms in row.overlaps_ms],
            "Response gap": [ms for row in found for ms in row.response_gaps_ms],
        }.items():
            cells[f"{prefix}{label}, p50"] = ms_with_interval(percentile(times, 50)) if times else ABSENT
    return cells | {"Failed": str(sum(row is None for _, row in rows))}
