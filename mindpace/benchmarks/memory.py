"""Whether a server's memory, threads and open files grow over many calls and a long silence."""

import asyncio
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from rich.console import Console
from rich.progress import track
from rich.table import Table

from mindpace.audio.files import prepare_output
from mindpace.benchmarks.cases import RATE, Case, load_cases
from mindpace.benchmarks.reports import save_json
from mindpace.benchmarks.spoken_requests import spoken_requests
from mindpace.clients.events import ReplyAudio, ReplyDone
from mindpace.clients.local_server import given_or_local_server
from mindpace.clients.realtime import Call, CallFailed, connect
from mindpace.errors import MindpaceError

FORMAT_VERSION = 1
TURNS_PER_CALL = 3
PATIENCE_SECONDS = 60
SETTLE_SECONDS = 1  # For the server to let go of the last call.


@dataclass(frozen=True)
class Footprint:
    resident_mb: float
    threads: int
    open_files: int


def bench_memory(
    calls: int = 200, silence_minutes: int = 60, *, audio: Path | None = None, json_path: Path | None = None
) -> dict[str, Footprint]:
    """Start a server, and print its footprint after each stage."""
    for option, count in (("calls", calls), ("silence-minutes", silence_minutes)):
        if count < 0:
            raise MindpaceError(f"--{option} must be 0 or more, not {count}")
    if json_path:
        prepare_output(json_path)
    cases = load_cases(audio or spoken_requests())
    others = set(psutil.Process().children())
    with given_or_local_server(None, None) as (url, key):
        (server,) = set(psutil.Process().children()) - others
        footprints = asyncio.run(_measure(server, url, key, cases, calls, silence_minutes))
    table = Table("After", "Resident MB", "Threads", "Open files", box=None)
    for stage, footprint in footprints.items():
        table.add_row(stage, f"{footprint.resident_mb:.0f}", str(footprint.threads), str(footprint.open_files))
    Console().print(table)
    if json_path:
        stages = {stage: asdict(footprint) for stage, footprint in footprints.items()}
        save_json(json_path, {"format_version": FORMAT_VERSION, "benchmark": "memory", "after": stages})
    return footprints


async def _measure(
    server: psutil.Process, url: str, key: str | None, cases: list[Case], calls: int, silence_minutes: int
) -> dict[str, Footprint]:
    footprints = {}
    upcoming = cycle(cases)
    # Buffers grow to fit the longest turn, so the warm-up goes through every case.
    for stage, count in (("warm-up", -(-len(cases) // TURNS_PER_CALL)), (f"{calls} calls", calls)):
        for _ in _counting(count, stage):
            async with connect(url, key) as call:
                await call.configure(manual_turns=True)
                for _ in range(TURNS_PER_CALL):
                    await _take_turn(call, next(upcoming))
        footprints[stage] = await _footprint(server)
    async with connect(url, key) as call:
        stage = f"{silence_minutes} minutes of silence"
        for _ in _counting(silence_minutes, stage):
            await call.send_audio(np.zeros(60 * RATE, np.float32))
            await call.configure()  # Its answer shows that the server has heard all of that.
        footprints[stage] = await _footprint(server)
    footprints["hanging up"] = await _footprint(server)
    return footprints


async def _take_turn(call: Call, case: Case) -> None:
    """Faster than real time: the whole question at once, and the reply up to its first sound."""
    await call.send_audio(case.samples)
    await call.commit()
    await call.create_response()
    cancelled = False
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not isinstance(event := await anext(call), ReplyDone):
                if isinstance(event, ReplyAudio) and not cancelled:
                    cancelled = True
                    await call.cancel_response()
    except TimeoutError:
        raise CallFailed(f"{case.name} got no reply within {PATIENCE_SECONDS} s") from None
    if event.status == "failed":
        raise CallFailed(f"the reply to {case.name} failed: {event.reason}")


async def _footprint(server: psutil.Process) -> Footprint:
    await asyncio.sleep(SETTLE_SECONDS)
    return Footprint(round(server.memory_info().rss / 1e6, 1), server.num_threads(), server.num_fds())


def _counting(count: int, stage: str) -> Iterator[int]:
    return iter(track(range(count), stage, console=Console(file=sys.stderr)))
