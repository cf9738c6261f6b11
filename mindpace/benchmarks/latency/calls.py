"""Puts the cases to one server, turn by turn, in real time."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal, get_args

from mindpace.audio.formats import resample
from mindpace.benchmarks.caller import Caller, caller_on
from mindpace.benchmarks.cases import RATE, Case
from mindpace.benchmarks.latency.turns import Exchange, Turn, score_turn
from mindpace.benchmarks.servers import dial
from mindpace.benchmarks.timeline import Timeline
from mindpace.clients.events import CallerTranscript, ReplyDone, TurnCommitted
from mindpace.clients.realtime import Call, CallFailed, Eagerness
from mindpace.errors import MindpaceError

INSTRUCTIONS = "You are a helpful voice assistant. Answer in one or two short spoken sentences."
POLL_SECONDS = 0.05
WARM_UP_PATIENCE = 3


@dataclass(frozen=True)
class LatencySettings:
    """How every server is called. Times are in seconds."""

    turns: Literal["server", "manual"] = "server"
    turns_per_call: int = 10
    instructions: str = INSTRUCTIONS
    listen: float = 8.0
    timeout: float = 10.0
    gap: float = 1.0
    eagerness: Eagerness | None = None

    def __post_init__(self) -> None:
        if self.turns not in ("server", "manual"):
            raise MindpaceError(f"--turns must be server or manual, not {self.turns!r}")
        if self.eagerness and self.turns == "manual":
            raise MindpaceError("--eagerness must go with --turns server")
        if self.eagerness not in (None, *get_args(Eagerness)):
            raise MindpaceError(f"--eagerness must be low, medium or high, not {self.eagerness!r}")
        for name in ("turns_per_call", "listen", "timeout", "gap"):
            if not 0 < (value := getattr(self, name)) < math.inf:
                raise MindpaceError(f"--{name.replace('_', '-')} must be a number above zero, not {value}")

    async def configure(self, call: Call) -> None:
        await call.configure(
            instructions=self.instructions, manual_turns=self.turns == "manual", eagerness=self.eagerness
        )


async def measure(
    url: str,
    api_key: str | None,
    cases: list[Case],
    settings: LatencySettings,
    on_turn: Callable[[Turn], None],
    floor: asyncio.Lock | None = None,
) -> list[Turn]:
    """One row per case, whatever the server does. Measurements that share a `floor` take turns, a call each."""
    floor = floor or asyncio.Lock()
    turns: list[Turn] = []
    waiting = deque(cases)
    calls = 0
    try:
        # The warm-up has a call of its own, so that no measured turn has it as history.
        async with floor, _dial(url, api_key, settings) as caller:
            await _exchange(caller, cases[-1], replace(settings, timeout=WARM_UP_PATIENCE * settings.timeout))
        while waiting:
            calls += 1
            async with floor, _dial(url, api_key, settings) as caller:
                for position in range(1, min(settings.turns_per_call, len(waiting)) + 1):
                    exchange = await _exchange(caller, waiting.popleft(), settings)
                    turns.append(score_turn(exchange, calls, position))
                    on_turn(turns[-1])
                    if exchange.failure or not _answered(exchange.timeline, exchange.voiced_until):
                        break  # On the same call, a late reply would be taken for the next turn's.
    except CallFailed as error:
        for case in waiting:
            turns.append(Turn(case.name, calls, 0, "failed", case.transcript, failure=str(error)))
            on_turn(turns[-1])
    return turns


@asynccontextmanager
async def _dial(url: str, api_key: str | None, settings: LatencySettings) -> AsyncIterator[Caller]:
    async with (
        dial(url, api_key, settings.configure, settings.timeout) as call,
        caller_on(call, push_to_talk=settings.turns == "manual") as caller,
    ):
        yield caller


async def _exchange(caller: Caller, case: Case, settings: LatencySettings) -> Exchange:
    rate = caller.call.input_format.rate
    samples = resample(case.samples, RATE, rate)
    if settings.turns == "manual":
        samples = samples[: round(case.voiced_seconds * rate)]
    began = voiced_until = caller.now
    try:
        if not caller.timeline.played:
            await caller.wait(settings.gap)  # A call's first turn gets the same quiet lead-in as the others.
        voiced_until = caller.say(samples) + case.voiced_seconds
        failure = await _hear_out(caller, began, voiced_until, settings)
    except CallFailed as error:
        failure = str(error)
    turn = caller.timeline.since(began)
    taken = any(isinstance(event, TurnCommitted | CallerTranscript) for _, event in turn.events)
    if settings.turns == "manual" and not taken:
        # A server without manual turns may still reply, and quickly, since it skips hearing the question.
        failure = failure or "the server did not take the committed audio; try --turns server"
    return Exchange(case, turn, voiced_until, failure, caller.lag)


async def _hear_out(caller: Caller, began: float, voiced_until: float, settings: LatencySettings) -> str | None:
    """Wait until the turn is over. Gives the reason if a reply began and never ended."""
    stopped: set[str] = set()
    while True:
        await caller.wait(POLL_SECONDS)
        now = caller.now
        if now < voiced_until:
            continue
        turn, replies = caller.timeline.since(began), caller.timeline.since(voiced_until)
        if replies.seconds_played(until=now) >= settings.listen and replies.played[-1].response_id not in stopped:
            stopped.add(replies.played[-1].response_id)
            await caller.stop_reply()
        idle = not caller.call.replying and now - turn.quiet_at >= settings.gap and not caller.speaking
        gave_up = any(done.status == "failed" for _, done in replies.of_kind(ReplyDone))
        if _answered(turn, voiced_until):
            if idle:
                return None
            stalled = now - turn.quiet_at > settings.timeout + settings.gap
            endless = now - voiced_until > settings.listen + 3 * settings.timeout + settings.gap
            if stalled or endless:
                return "the reply never ended"
        elif gave_up or now - voiced_until > settings.timeout:
            return None


def _answered(turn: Timeline, voiced_until: float) -> bool:
    """Whether anything audible has come since the caller finished."""
    return turn.since(voiced_until).first_heard() is not None
