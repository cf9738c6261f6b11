"""Chooses the cases, puts them to each server in turn, and reports."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from mindpace.benchmarks.barge_in.built_in import built_in, recorded
from mindpace.benchmarks.barge_in.figures import Requirement, cells
from mindpace.benchmarks.barge_in.lineup import Server, line_up
from mindpace.benchmarks.barge_in.report import Report, describe
from mindpace.benchmarks.barge_in.results import Result, Store
from mindpace.benchmarks.barge_in.scenario_files import read_scenarios
from mindpace.benchmarks.barge_in.scenarios import KINDS, BargeInSettings, Scenario, as_kind
from mindpace.benchmarks.barge_in.verdicts import Verdict
from mindpace.benchmarks.reports import side_by_side
from mindpace.clients.realtime import CallFailed
from mindpace.clients.terminal import printable
from mindpace.errors import MindpaceError

DEFAULTS = BargeInSettings()


@dataclass(frozen=True)
class Selection:
    kinds: Sequence[str] = ()
    files: Sequence[Path] = ()
    audio: Sequence[Path] = ()
    built_in: bool | None = None
    """By default the built-in cases run unless there are scenario files."""
    recordings: int = 20
    limit: int | None = None

    def scenarios(self, seed: int) -> list[Scenario]:
        for option, count in (("limit", self.limit), ("recordings", self.recordings)):
            if count is not None and count < 1:
                raise MindpaceError(f"--{option} must be at least 1, not {count}")
        kinds = list(dict.fromkeys(map(as_kind, self.kinds))) or list(KINDS)
        groups = [read_scenarios(path) for path in self.files]
        groups += [list(recorded(folder, kinds, self.recordings, seed)) for folder in self.audio]
        if self.built_in or (self.built_in is None and not self.files):
            groups.insert(0, [scenario for kind in kinds for scenario in built_in(kind, seed)])
        chosen = [s for kind in kinds for group in groups for s in [s for s in group if s.kind == kind][: self.limit]]
        if not chosen:
            raise MindpaceError("these options leave no case to run")
        name, count = Counter(scenario.name for scenario in chosen).most_common(1)[0]
        if count > 1:
            raise MindpaceError(f"two cases are called {name!r}; give their files or folders different names")
        return chosen


def bench_barge_in(
    urls: Sequence[str],
    selection: Selection,
    *,
    out: Path | None = None,
    require: Sequence[str] = (),
    api_key: str | None = None,
    settings: BargeInSettings = DEFAULTS,
) -> Report:
    """Measure the servers one after the other, or a local one if none is given, and print the table."""
    requirements = [Requirement.parse(text) for text in require]
    servers = line_up(urls, api_key, settings)
    scenarios = selection.scenarios(settings.seed)
    for requirement in requirements:
        if not any(scenario.kind == requirement.measure.kind for scenario in scenarios):
            raise MindpaceError(f"--require {requirement.measure.name} needs {requirement.measure.kind} cases")
    report = Report(settings, {}, requirements)
    with TemporaryDirectory() as scratch:
        store = Store(out or Path(scratch), settings)
        stored = {server: [store.load(server.folder, scenario) for scenario in scenarios] for server in servers}
        for server in servers:
            if None in stored[server]:
                server.check()
        for server in servers:
            report.servers[server.name] = _measure(server, scenarios, stored[server], store)
            if out:
                report.write(out)
    Console().print(side_by_side(list(report.servers), [cells(results) for results in report.servers.values()]))
    if out:
        print(f"Report: {out / 'report.html'}", file=sys.stderr)
    return report


def _measure(server: Server, scenarios: list[Scenario], stored: list[Result | None], store: Store) -> list[Result]:
    """One row per case, whatever the server does."""
    results = {result.case: result for result in stored if result}
    waiting = [scenario for scenario in scenarios if scenario.name not in results]
    if results:
        print(f"{server.name}: {len(results)} of {len(scenarios)} cases kept from an earlier run", file=sys.stderr)
    if waiting:
        with server.line() as line:
            warm_for = None
            try:
                for scenario in waiting:
                    instructions = server.settings.instructions_for(scenario.kind)
                    if instructions != warm_for and scenario.kind != "silence":
                        print(f"{server.name}: warming up", file=sys.stderr)
                        asyncio.run(line.play(scenario))
                        warm_for = instructions
                    results[scenario.name] = store.keep(server.folder, scenario, asyncio.run(line.play(scenario)))
                    progress = f"{len(results)}/{len(scenarios)} {scenario.name}: {describe(results[scenario.name])}"
                    print(printable(f"{server.name}: {progress}"), file=sys.stderr)
            except CallFailed as error:
                # These are not stored: they never reached the server, so the next run should try them.
                print(f"{server.name}: the remaining cases fail: {error}", file=sys.stderr)
                failed = Verdict("failed", str(error))
                results = {s.name: Result(s.name, s.kind, s.source, failed, s.text) for s in waiting} | results
    return [results[scenario.name] for scenario in scenarios]
