"""The think benchmark's results as a table, as JSON and as a plot."""

import math
from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from mindpace import atomic
from mindpace.benchmarks.latency.summary import LONG_STALL_MS
from mindpace.benchmarks.reports import as_ms, ms_with_interval, rate_with_interval, save_json, side_by_side
from mindpace.benchmarks.think.results import VERSION, Folder
from mindpace.benchmarks.think.summary import Comparison, ModeSummary, compare, summarise
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.measures import Estimate
from mindpace.training.evaluation.report import Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def report(folder: Folder) -> None:
    """Everything in the folder, whichever runs made it."""
    if not (results := folder.results()):
        raise MindpaceError(f"{folder.path} holds no results")
    modes, comparison = summarise(results), compare(results)
    content = {
        "format_version": VERSION,
        "benchmark": "think",
        "settings": folder.settings(),
        "modes": {mode: asdict(summary) for mode, summary in modes.items()},
        "comparison": asdict(comparison),
        "results": [asdict(result) for result in results],
    }
    save_json(folder.path / "report.json", content)
    _plot(folder.path / "report.png", modes)
    Console().print(side_by_side(list(modes), [_cells(summary) for summary in modes.values()]))
    print(*_lines(comparison), f"The replies are in {folder.path / 'report.json'}, beside report.png", sep="\n")


def _cells(summary: ModeSummary) -> dict[str, str]:
    cells = {"Right": _counted(summary.accuracy), "Thought first": _counted(summary.thought)}
    if summary.word_error is not None:
        cells["Word error"] = f"{summary.word_error:.1%}"
        cells["Numbers heard"] = _counted(summary.numbers_heard)
    if times := summary.times:
        cells |= {
            "Right, live": _counted(summary.live_accuracy),
            "Numbers heard, live": _counted(summary.live_numbers_heard),
            "First packet, p50": ms_with_interval(times.first_packet_p50_ms),
            "First packet, p95": ms_with_interval(times.first_packet_p95_ms),
            "Answer, p50": ms_with_interval(times.answer_p50_ms),
            "Answer, p95": ms_with_interval(times.answer_p95_ms),
            "Longest stall": as_ms(times.longest_stall_ms),
            f"Stalled over {LONG_STALL_MS} ms": _counted(times.stalled),
            "Cut off": _counted(times.cut_off),
        }
    cells["Failed"] = str(summary.failed)
    # With each interval under its value, four modes fit a narrow terminal.
    return {label: cell.replace(" [", "\n[") for label, cell in cells.items() if cell}


def _counted(score: Score | None) -> str:
    return f"{score.count}/{score.of} {rate_with_interval(score.rate)}" if score else ""


def _lines(comparison: Comparison) -> list[str]:
    figures = (
        ("Gain of full over off, in points", comparison.gain_of_full_over_off, 100, "+.1f"),
        ("Share of that gain which speak-first keeps", comparison.share_that_speak_first_keeps, 1, ".0%"),
        ("Median first packet, speak-first over off", comparison.first_packet_speak_first_over_off, 1, ".2f"),
        ("Median time to the answer, speak-first over full", comparison.answer_speak_first_over_full, 1, ".2f"),
    )
    lines = []
    for label, of, scale, form in figures:
        if of:
            value, low, high = (
                f"{each * scale:{form}}" if math.isfinite(each) else "unbounded" for each in astuple(of)
            )
            lines.append(f"{label}: {value} [{low}, {high}]")
    return lines


def _plot(path: Path, modes: dict[Mode, ModeSummary]) -> None:
    from matplotlib.figure import Figure  # Slow to import.
    from matplotlib.ticker import PercentFormatter

    # The live cases stand in only if no mode has others, so that all bars measure the same thing.
    simulated = any(summary.accuracy for summary in modes.values())
    scores = [summary.accuracy if simulated else summary.live_accuracy for summary in modes.values()]
    times = [summary.times for summary in modes.values()]
    panels = {"Right answers": [score.rate if score else None for score in scores]}
    if any(times):
        panels["First packet, median (ms)"] = [each.first_packet_p50_ms if each else None for each in times]
        panels["Time to the answer, median (ms)"] = [each.answer_p50_ms if each else None for each in times]
    figure = Figure(figsize=(4.3 * len(panels), 3.6), layout="constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, estimates) in zip(all_axes, panels.items(), strict=True):
        _bars(axes, list(modes), estimates)
        axes.set_title(title)
    all_axes[0].set_ylim(0, 1)
    all_axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    with atomic.replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)


def _bars(axes: "Axes", modes: Sequence[str], estimates: Sequence[Estimate | None]) -> None:
    """An interval that reaches a miss has no upper end to draw."""
    for place, of in enumerate(estimates):
        if of and math.isfinite(of.value):
            above = of.high - of.value if math.isfinite(of.high) else 0
            axes.bar(place, of.value, yerr=[[abs(of.value - of.low)], [abs(above)]], color=f"C{place}", capsize=3)
    axes.set_xticks(range(len(modes)), modes)
    axes.set_xlim(-0.6, len(modes) - 0.4)
    axes.grid(axis="y", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
