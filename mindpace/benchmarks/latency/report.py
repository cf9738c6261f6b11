"""The latency benchmark's results as a table, as JSON and as a plot."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table

from mindpace.benchmarks.latency.calls import LatencySettings
from mindpace.benchmarks.latency.summary import LONG_STALL_MS, Percentiles, Summary, ratio
from mindpace.benchmarks.latency.turns import Turn
from mindpace.benchmarks.reports import ABSENT, as_ms, ms_with_interval, rate_with_interval, save_json, side_by_side
from mindpace.clients.terminal import printable
from mindpace.measures import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
PERCENTILES = ("p50", "p95")


@dataclass(frozen=True)
class ServerResult:
    server: str
    summary: Summary
    turns: list[Turn]


def as_table(results: list[ServerResult]) -> Table:
    baseline = results[0].summary if len(results) > 1 else None
    return side_by_side([result.server for result in results], [_cells(result.summary, baseline) for result in results])


def write_json(path: Path, results: list[ServerResult], settings: LatencySettings, audio: Path | None) -> None:
    baseline = results[0].summary
    report = {
        "format_version": FORMAT_VERSION,
        "benchmark": "latency",
        "settings": {**asdict(settings), "audio": str(audio) if audio else None},
        "servers": [
            {
                **asdict(result),
                "ratio_to_first_server": {
                    measure: {
                        name: ratio(getattr(result.summary, measure), getattr(baseline, measure), name)
                        for name in PERCENTILES
                    }
                    for measure in ("first_packet_ms", "answered_first_packet_ms")
                },
            }
            for result in results
        ],
    }
    save_json(path, report)


def write_plot(path: Path, results: list[ServerResult]) -> None:
    """The share of turns answered within each time; latency against the turn's place in its call; and its price."""
    from matplotlib.figure import Figure  # Slow to import, and most runs draw nothing.
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    figure = Figure(figsize=(13, 4), layout="constrained")
    spread, drift, price = figure.subplots(1, 3)
    for result in results:
        answered = [(turn.position, turn.first_packet_ms) for turn in result.turns if turn.first_packet_ms is not None]
        latencies = [0.0, *sorted(latency for _, latency in answered)]
        shares = [count / len(result.turns) for count in range(len(latencies))]
        label = f"{result.server} ({len(answered)} of {len(result.turns)} answered)"
        spread.step(latencies, shares, where="post", label=label)
        drift.scatter([position for position, _ in answered], [latency for _, latency in answered], s=16, alpha=0.7)
        _plot_price(price, result.summary)
    spread.set(xlabel="First packet (ms)", ylabel="Turns answered by then", xlim=(0, None), ylim=(0, 1.02))
    spread.yaxis.set_major_formatter(PercentFormatter(1))
    drift.set(xlabel="Turn of the call", ylabel="First packet (ms)", ylim=(0, None))
    drift.xaxis.set_major_locator(MaxNLocator(integer=True))
    price.set(xlabel="Turns cut off", ylabel="Median first packet of answered turns (ms)", ylim=(0, None))
    price.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for axes in (spread, drift, price):
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=150)


def _plot_price(axes: "Axes", summary: Summary) -> None:
    """A server that answered nothing has no point, but still takes its colour."""
    rate, answered = summary.cut_off_rate, summary.answered_first_packet_ms
    median = answered.p50 if answered else Estimate(math.nan, math.nan, math.nan)
    across, up = ([[abs(of.value - of.low)], [abs(of.high - of.value)]] for of in (rate, median))
    axes.errorbar(rate.value, median.value, xerr=across, yerr=up, fmt="o", elinewidth=1)


def _cells(summary: Summary, baseline: Summary | None) -> dict[str, str]:
    cells = {
        **_latency_cells("First packet", summary.first_packet_ms, baseline.first_packet_ms if baseline else None),
        **_latency_cells(
            "Answered only", summary.answered_first_packet_ms, baseline.answered_first_packet_ms if baseline else None
        ),
        "Answered": f"{summary.answered} of {summary.turns}",
        "Cut off": f"{summary.cut_off}: {rate_with_interval(summary.cut_off_rate)}",
        "Split silently": str(summary.split),
        "Unanswered": str(summary.unanswered),
        "Failed": str(summary.failed),
        "Error events": str(summary.error_events),
        "Longest stall": as_ms(summary.longest_stall_ms),
        f"Stalls over {LONG_STALL_MS} ms": str(summary.long_stalls),
        "Word error": ABSENT if summary.word_error is None else f"{summary.word_error:.1%}",
        "Caller's own worst lag": as_ms(summary.worst_microphone_lag_ms),
    }
    if summary.last_number_ms:
        cells["Last number, p50"] = ms_with_interval(summary.last_number_ms)
    if summary.drift is not None:
        cells["Last 20 turns over turns 41-60"] = f"{summary.drift:.2f}x"
    if summary.server_minus_client_median_ms is not None:
        cells["Server - client, median"] = f"{summary.server_minus_client_median_ms:+.0f}"
        cells["Server - client, worst"] = f"{summary.server_minus_client_worst_ms:+.0f}"
    return cells | {f"Median {printable(stage)}": as_ms(ms) for stage, ms in summary.stage_medians_ms.items()}


def _latency_cells(label: str, percentiles: Percentiles | None, baseline: Percentiles | None) -> dict[str, str]:
    cells = {}
    for name in PERCENTILES:
        estimate = getattr(percentiles, name, None)
        cells[f"{label}, {name}"] = ms_with_interval(estimate) if estimate else ABSENT
    if baseline:
        ratios = [ratio(percentiles, baseline, name) for name in PERCENTILES]
        cells[f"{label}, ratios"] = ", ".join(ABSENT if times is None else f"{times:.2f}x" for times in ratios)
    return cells
