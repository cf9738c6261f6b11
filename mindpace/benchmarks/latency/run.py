"""Puts the cases to each server in turn, and reports."""

import asyncio
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from mindpace.audio.files import prepare_output
from mindpace.benchmarks.cases import Case, load_cases
from mindpace.benchmarks.latency.calls import LatencySettings, measure
from mindpace.benchmarks.latency.report import PLOT_SUFFIXES, ServerResult, as_table, write_json, write_plot
from mindpace.benchmarks.latency.summary import summarise
from mindpace.benchmarks.latency.turns import Turn
from mindpace.benchmarks.servers import check_server, server_name
from mindpace.benchmarks.spoken_requests import spoken_requests
from mindpace.clients.local_server import given_or_local_server
from mindpace.clients.realtime import Eagerness
from mindpace.clients.terminal import printable
from mindpace.errors import MindpaceError

DEFAULTS = LatencySettings()
MOST_TURNS = 10_000


def bench_latency(
    urls: Sequence[str] = (),
    *,
    audio: Path | None = None,
    json_path: Path | None = None,
    plot_path: Path | None = None,
    api_key: str | None = None,
    limit: int | None = None,
    repeat: int = 1,
    eagerness: Sequence[Eagerness] = (),
    alternate: bool = False,
    settings: LatencySettings = DEFAULTS,
) -> list[ServerResult]:
    """Measure the servers one after the other, or a local one if none is given, and print the table.

    The last server is then measured again at each `eagerness`. If they `alternate`, all take turns by the call.
    """
    for option, count in (("limit", limit), ("repeat", repeat)):
        if count is not None and not 1 <= count <= MOST_TURNS:
            raise MindpaceError(f"--{option} must be between 1 and {MOST_TURNS}, not {count}")
    servers: Sequence[str | None] = urls or [None]
    runs = [(server, settings) for server in servers]
    runs += [(servers[-1], replace(settings, eagerness=level)) for level in dict.fromkeys(eagerness)]
    if json_path:
        prepare_output(json_path)
    if plot_path:
        prepare_output(plot_path, PLOT_SUFFIXES)
    for url in dict.fromkeys(urls):
        asyncio.run(check_server(url, api_key, settings.configure))
    cases = load_cases(audio or spoken_requests(), limit) * repeat

    results: list[ServerResult] = []
    for together in [runs] if alternate else [[run] for run in runs]:
        with ExitStack() as stack:
            addresses = {given: stack.enter_context(given_or_local_server(given, api_key)) for given in dict(together)}
            results += asyncio.run(_measure_in_turns(together, addresses, cases))
        if json_path:  # After each server, so that stopping a long run does not lose the finished ones.
            write_json(json_path, results, settings, audio)
    Console().print(as_table(results))
    if plot_path:
        write_plot(plot_path, results)
    return results


async def _measure_in_turns(
    runs: Sequence[tuple[str | None, LatencySettings]],
    addresses: Mapping[str | None, tuple[str, str | None]],
    cases: list[Case],
) -> list[ServerResult]:
    floor = asyncio.Lock()

    async def one(given: str | None, asked: LatencySettings) -> ServerResult:
        name = server_name(given) + (f", {asked.eagerness}" if asked.eagerness else "")
        print(f"{name}: warming up", file=sys.stderr)
        turns = await measure(*addresses[given], cases, asked, _progress(name, len(cases)), floor)
        return ServerResult(name, summarise(turns), turns)

    return await asyncio.gather(*itertools.starmap(one, runs))


def _progress(server: str, total: int) -> Callable[[Turn], None]:
    numbers = itertools.count(1)

    def show(turn: Turn) -> None:
        result = turn.outcome.replace("_", " ") if turn.first_packet_ms is None else f"{turn.first_packet_ms:.0f} ms"
        notes = "".join(f"; {note}" for note in (turn.failure, *turn.errors[:1]) if note)
        print(printable(f"{server}: {next(numbers)}/{total} {turn.case}: {result}{notes}"), file=sys.stderr)

    return show
