"""Runs the chosen parts of the voice benchmark, and reports."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mindpace.articulation.choice import PIPER, choose
from mindpace.articulation.voice import Voice
from mindpace.audio.files import prepare_output
from mindpace.benchmarks.reports import save_json
from mindpace.benchmarks.voice import readings, timing
from mindpace.benchmarks.voice.comparisons import Comparison
from mindpace.benchmarks.voice.judges import Dnsmos, Transcriber
from mindpace.benchmarks.voice.readings import PASSAGE, Passage, Reading
from mindpace.core.styles import NEUTRAL, Controls
from mindpace.errors import MindpaceError
from mindpace.runtime.config import usable_cores

VERSION = 1
CONTROL_PASSAGES = 10
TIMED_PHRASES = 100
# Each part's title, and its names for the voice, the baseline and the change. Timing goes first, on a cool machine.
PARTS = {
    "timing": ("First audio, median ms", "Voice", "Piper", "Ratio"),
    "gate": ("The gate", "Voice", "Piper", "Difference"),
    "controls": ("Controls", "Set", "Neutral", "Difference"),
}


def bench_voice(
    name: str,
    *,
    parts: Sequence[str] = (),
    limit: int | None = None,
    json_path: Path | None = None,
    device: str = "cpu",
    whole: bool = False,
) -> dict[str, list[Comparison]]:
    """Print a table for each part; for all of them, if none is named. `whole` speaks each sentence as one phrase."""
    if unknown := set(parts) - set(PARTS):
        raise MindpaceError(f"there is no part {min(unknown)!r}; use {', '.join(PARTS)}")
    if limit is not None and limit < 1:
        raise MindpaceError(f"--limit must be at least 1, not {limit}")
    if json_path:
        prepare_output(json_path)
    sentences, threads = readings.written_sentences()[:limit], usable_cores()
    trial = _Trial(choose(name).load(threads, device), sentences, threads, live=not whole)
    setup = {"version": VERSION, "voice": name, "device": device, "threads": threads, "whole": whole}
    results = {}
    for part, comparisons in trial.run(parts or list(PARTS)):
        results[part] = comparisons
        Console().print(_table(part, comparisons))
        if json_path:  # After each part, so that stopping a run does not lose the finished ones.
            figures = {part: [asdict(row) for row in rows] for part, rows in results.items()}
            heard = {label: [asdict(passage) for passage in passages] for label, passages in trial.heard.items()}
            save_json(json_path, setup | figures | {"sentences": len(sentences), "heard": heard})
    return results


class _Trial:
    """Loads only the judges that its parts need, and lets the gate and the controls share one reading."""

    def __init__(self, voice: Voice, sentences: Sequence[str], threads: int, *, live: bool) -> None:
        self.heard: dict[str, list[Passage]] = {}
        self._voice = voice
        self._sentences = sentences
        self._threads = threads
        self._live = live

    def run(self, parts: Sequence[str]) -> Iterator[tuple[str, list[Comparison]]]:
        dnsmos = Dnsmos(self._threads) if "gate" in parts else None
        few, neutral = self._sentences[: CONTROL_PASSAGES * PASSAGE], None
        if "timing" in parts:
            phrases = timing.phrases_from(self._sentences[:TIMED_PHRASES])
            yield "timing", timing.first_audio(self._voice, self._teacher, phrases, self._threads)
        if dnsmos:
            neutral = self._read("voice", self._voice, self._sentences)
            yield "gate", readings.gate(neutral, self._read(PIPER, self._teacher, self._sentences), dnsmos)
        if "controls" in parts:
            neutral = (neutral or self._read("voice", self._voice, few)).first(CONTROL_PASSAGES)
            rows = readings.controlled(neutral, lambda name, controls: self._read(name, self._voice, few, controls))
            yield "controls", list(rows)

    @cached_property
    def _teacher(self) -> Voice:
        return choose(PIPER).load(self._threads)

    @cached_property
    def _transcriber(self) -> Transcriber:
        return Transcriber(self._threads)

    def _read(self, name: str, voice: Voice, sentences: Sequence[str], controls: Controls = NEUTRAL) -> Reading:
        reading = readings.read(name, voice, sentences, self._transcriber, controls, live=self._live)
        self.heard[name] = reading.passages
        return reading


def _table(part: str, comparisons: Sequence[Comparison]) -> Table:
    title, *names, change = PARTS[part]
    table = Table(title, box=box.SIMPLE_HEAD, collapse_padding=True)
    for name in (*names, f"{change}, 95%", "Target", ""):
        table.add_column(name, justify="right", no_wrap=True)
    for row in comparisons:
        interval = "" if math.isnan(row.change.low) else f" [{row.change.low:.2f}, {row.change.high:.2f}]"
        estimate = f"{row.change.value:.2f}{interval}"
        target = f"{row.target.relation} {row.target.bound:g}"
        cells = row.figure, f"{row.value:.2f}", f"{row.baseline:.2f}", estimate, target, "met" if row.met else "missed"
        table.add_row(*map(Text, cells))
    return table
