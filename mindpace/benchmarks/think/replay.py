"""Decoding is greedy, so the modes share much of what they write, above all the thought. It is computed once."""

from collections.abc import Generator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, cast

from mindpace.formulation.cache import Lane
from mindpace.formulation.decode import Decode, Source
from mindpace.formulation.markup import Lead

STATE = tuple(vars(Decode()))


@dataclass
class Recording:
    decode: Decode
    states: list[dict[str, Any]] = field(default_factory=list)
    """One after each pass."""


class Replay(Decode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording
        self.passes = 0


class Replaying:
    """A `Source` over a local one. A continuation that was written before is played again, pass by pass."""

    def __init__(self, source: Source) -> None:
        self.room = source.room
        self._source = source
        self._recordings: dict[tuple[Lead | None, int], Recording] = {}

    def start(self, lead: Lead | None, limit: int) -> Decode:
        if (lead, limit) not in self._recordings:
            self._recordings[lead, limit] = Recording(self._source.start(lead, limit))
        return Replay(self._recordings[lead, limit])

    def ready(self) -> bool:
        return True

    def advance(self, decodes: Mapping[Lane, Decode]) -> Generator[None, None, None]:
        replays = cast(Mapping[Lane, Replay], decodes)
        new = {lane: each.recording for lane, each in replays.items() if each.passes == len(each.recording.states)}
        if new:
            yield from self._source.advance({lane: recording.decode for lane, recording in new.items()})
        for recording in new.values():
            recording.states.append({name: deepcopy(getattr(recording.decode, name)) for name in STATE})
        for replay in replays.values():
            vars(replay).update(replay.recording.states[replay.passes])
            replay.passes += 1
