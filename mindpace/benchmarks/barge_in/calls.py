"""Plays scenarios to a server in real time, each on a call of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from mindpace.audio import Samples
from mindpace.audio.formats import resample
from mindpace.benchmarks.barge_in.scenarios import OVER_A_REPLY, BargeInSettings, Kind, Scenario
from mindpace.benchmarks.barge_in.verdicts import Take, Verdict, is_cue, judge
from mindpace.benchmarks.caller import Caller, caller_on
from mindpace.benchmarks.cases import RATE
from mindpace.benchmarks.room import Echo, Room
from mindpace.benchmarks.servers import dial
from mindpace.clients.realtime import CallFailed

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Trial:
    """One scenario as it went. Both channels start with the call, and are at `RATE`."""

    verdict: Verdict
    take: Take
    microphone: Samples
    loudspeaker: Samples
    microphone_lag: float
    attempts: int = 1


@dataclass(frozen=True)
class Line:
    """A server, and how it is called. Where no call can be placed, its methods raise `CallFailed`."""

    url: str
    api_key: str | None
    settings: BargeInSettings

    async def play(self, scenario: Scenario) -> Trial:
        """Only a scene that could not be set is tried again: a miss or a dropped call stands."""
        trial = await self._attempt(scenario)
        return replace(await self._attempt(scenario), attempts=2) if trial.verdict.outcome == "not_set_up" else trial

    async def record(self, clip: Samples) -> Samples:
        """What the loudspeaker plays while the clip is said, sample for sample. A dropped call raises too."""
        async with self._caller() as (caller, _):
            start = round(_say(caller, clip) * RATE)
            await caller.wait((start + len(clip)) / RATE - caller.now)
            return _played(caller, start + len(clip))[start:]

    async def _attempt(self, scenario: Scenario) -> Trial:
        async with self._caller(scenario.kind, scenario.echo) as (caller, room):
            take, verdict = Take(caller.timeline, 0.0), None
            try:
                if scenario.kind in OVER_A_REPLY:
                    await caller.call.send_text(scenario.prompt)
                    await caller.call.create_response()
                while verdict is None:
                    await caller.wait(POLL_SECONDS)
                    take = replace(take, now=caller.now)
                    if take.clip_at is None and len(scenario.samples) and is_cue(scenario, take):
                        take = replace(take, clip_at=_say(caller, scenario.samples))
                    verdict = judge(scenario, take, self.settings)
            except CallFailed as error:
                verdict = Verdict("failed", str(error))
            await caller.hang_up()
        microphone = resample(room.recording, caller.call.input_format.rate, RATE)
        return Trial(verdict, take, microphone, _played(caller, len(microphone)), caller.lag)

    @asynccontextmanager
    async def _caller(self, kind: Kind | None = None, echo: Echo | None = None) -> AsyncIterator[tuple[Caller, Room]]:
        configure = partial(self.settings.configure, kind=kind)
        async with dial(self.url, self.api_key, configure, 2 * self.settings.timeout) as call:
            room = Room(call.input_format.rate, call.output_format.rate, echo)
            async with caller_on(call, room=room) as caller:
                yield caller, room


def _say(caller: Caller, clip: Samples) -> float:
    return caller.say(resample(clip, RATE, caller.call.input_format.rate))


def _played(caller: Caller, count: int) -> Samples:
    rate = caller.call.output_format.rate
    return resample(caller.timeline.loudspeaker(0, count * rate // RATE + 2, rate), rate, RATE)[:count]
