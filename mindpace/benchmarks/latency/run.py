"""Puts the cases to each server in turn, and reports."""

import asyncio
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from mindpace.audio.files import prepare_output
from mindpace.benchmarks.cases import load_cases
from mindpace.benchmarks.latency.calls import LatencySettings, measure
from mindpace.benchmarks.latency.report import PLOT_SUFFIXES, ServerResult, as_table, write_json, write_plot
from mindpace.benchmarks.latency.summary import summarise
from mindpace.benchmarks.latency.turns import Turn
from mindpace.benchmarks.servers import check_server, server_name
from mindpace.benchmarks.spoken_requests import spoken_requests
from mindpace.clients.local_server import given_or_local_server
from mindpace.clients.terminal import printable
from mindpace.errors import MindpaceError

DEFAULTS = LatencySettings()


def bench_latency(
    urls: Sequence[str] = (),
    *,
    audio: Path | None = None,
    json_path: Path | None = None,
    plot_path: Path | None = None,
    api_key: str | None = None,
    limit: int | None = None,
    settings: LatencySettings = DEFAULTS,
) -> list[ServerResult]:
    """Measure the servers one after the other, or a local one if none is given, and print the table."""
    if limit is not None and limit < 1:
        raise MindpaceError(f"--limit must be at least 1, not {limit}")
    if json_path:
        prepare_output(json_path)
    if plot_path:
        prepare_output(plot_path, PLOT_SUFFIXES)
    for url in dict.fromkeys(urls):
        asyncio.run(check_server(url, api_key, settings.configure))
    cases = load_cases(audio or spoken_requests(), limit)

    results = []
    servers: Sequence[str | None] = urls or [None]
    for given in servers:
        name = server_name(given)
        with given_or_local_server(given, api_key) as (url, key):
            print(f"{name}: warming up", file=sys.stderr)
            turns = asyncio.run(measure(url, key, cases, settings, _progress(name, len(cases))))
        results.append(ServerResult(name, summarise(turns), turns))
        if json_path:  # After each server, so that stopping a long run does not lose the finished ones.
            write_json(json_path, results, settings, audio)
    Console().print(as_table(results))
    if plot_path:
        write_plot(plot_path, results)
    return results


def _progress(server: str, total: int) -> Callable[[Turn], None]:
    numbers = itertools.count(1)

    def show(turn: Turn) -> None:
        result = turn.outcome.replace("_", " ") if turn.first_packet_ms is None else f"{turn.first_packet_ms:.0f} ms"
        notes = "".join(f"; {note}" for note in (turn.failure, *turn.errors[:1]) if note)
        print(printable(f"{server}: {next(numbers)}/{total} {turn.case}: {result}{notes}"), file=sys.stderr)

    return show
