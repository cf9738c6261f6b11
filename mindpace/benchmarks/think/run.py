"""Runs whatever the folder still lacks of each part, and reports all that it holds."""

import asyncio
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mindpace.benchmarks.servers import check_server, server_name
from mindpace.benchmarks.think import live
from mindpace.benchmarks.think.playback import Rates, measure_rates
from mindpace.benchmarks.think.problems import Problem, check_problems, spoken
from mindpace.benchmarks.think.report import report
from mindpace.benchmarks.think.results import Folder, Part, Result, fingerprint
from mindpace.benchmarks.think.simulated import simulate
from mindpace.benchmarks.think.summary import MODES
from mindpace.clients.local_server import as_arguments, local_server
from mindpace.clients.terminal import printable
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.runtime.brains import Brains, load_brains
from mindpace.runtime.config import Config, load_config
from mindpace.training.evaluation.answering import Answerer
from mindpace.training.evaluation.questions import read_questions
from mindpace.training.evaluation.run import REPORTED

Work = list[tuple[int, list[Mode]]]
"""Problems by their place, each with the modes that it lacks."""


@dataclass(frozen=True)
class Plan:
    data: str = "problems"
    modes: Sequence[Mode] = MODES
    simulated: int | None = None
    """None for all."""
    live: int = 40

    def __post_init__(self) -> None:
        if unknown := [mode for mode in self.modes if mode not in MODES]:
            raise MindpaceError(f"there is no mode {unknown[0]!r}; use {', '.join(MODES)}")


def bench_think(
    out: Path,
    plan: Plan,
    flags: dict[str, Any],
    url: str | None = None,
    api_key: str | None = None,
    load: Callable[[Config], Brains] = load_brains,
) -> None:
    """`flags` are those of `serve`, for the simulated part and for a server that is started here."""
    config = load_config(flags.get("config"), **{name: value for name, value in flags.items() if name != "config"})
    folder, rows = Folder(out), read_questions(plan.data)
    check_problems(rows, plan.data)

    def lacking(part: Part, count: int | None) -> Work:
        modes = [[mode for mode in dict.fromkeys(plan.modes) if not folder.has(part, mode, row.id)] for row in rows]
        return [(place, missing) for place, missing in enumerate(modes[:count]) if missing]

    if url and plan.live:
        asyncio.run(check_server(url, api_key, lambda call: live.configure(call, plan.modes[0])))
    if plan.simulated != 0 or plan.live:
        script = [(row.id, row.messages[0].content, row.answers) for row in rows]
        sound = b"".join(audio.read_bytes() for row in rows if (audio := row.messages[0].audio))
        folder.agree("data", {"set of problems": fingerprint(repr(script).encode() + sound)})
    if plan.simulated != 0 or (plan.live and not url):
        folder.agree("model", _identity(config))
    if plan.live:
        folder.agree("live", {"server": server_name(url)}, "live")
    problems = cache(lambda: spoken(rows))
    if work := lacking("simulated", plan.simulated):
        _simulate(folder, problems(), work, Answerer(load(config), config))
    if work := lacking("live", plan.live):
        problems()  # Before the server starts, which would only wait.
        with ExitStack() as stack:
            if url is None:
                url, api_key = (
                    stack.enter_context(local_server(*as_arguments(flags))),
                    os.environ.get("MINDPACE_API_KEY"),
                )
            # The modes take turns, so that a drift in the machine's speed falls on all alike.
            for place, modes in work:
                for mode in modes:
                    _keep(folder, asyncio.run(live.ask(url, api_key, problems()[place], mode)))
    report(folder)


def _simulate(folder: Folder, problems: Sequence[Problem], work: Work, answerer: Answerer) -> None:
    rates = folder.kept("rates", Rates, lambda: measure_rates(answerer))
    for place, modes in work:
        for result in simulate(answerer, problems[place], modes, rates):
            if answerer.brains.server and result.reply.failure:  # Saved as wrong, it would never be asked again.
                raise MindpaceError(f"{result.case} failed: {result.reply.failure}")
            _keep(folder, result)


def _keep(folder: Folder, result: Result) -> None:
    folder.add(result)
    times = {"first packet": result.first_packet_ms, "answer": result.answer_ms}
    notes = [
        "right" if result.right else "wrong",
        *(f"{name} {ms:.0f} ms" for name, ms in times.items() if ms is not None),
        *filter(None, ["cut off" if result.cut_off else None, result.reply.failure]),
    ]
    print(printable(f"{result.part} {result.case} {result.mode}: {', '.join(notes)}"), file=sys.stderr)


def _identity(config: Config) -> dict[str, Any]:
    content = find(config.model).digest()
    return {**config.model_dump(include=REPORTED | {"hear", "voice"}), "state of the weights": content}
