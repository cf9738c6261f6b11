"""Scores one turn from its timeline. No clock and no I/O."""

import re
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal

from mindpace.benchmarks.cases import Case
from mindpace.benchmarks.timeline import Timeline, in_ms
from mindpace.clients.events import (
    ReplyAudio,
    ReplyDone,
    ReplyStarted,
    ReplyText,
    ServerError,
    Timing,
    TurnCommitted,
)
from mindpace.core.numbers import numbers

Outcome = Literal["answered", "cut_off", "unanswered", "failed"]

LATE_CANCEL = "response_cancel_not_active"  # The caller's cancel crossed the end of the reply: no fault of the server.


@dataclass(frozen=True)
class Turn:
    """One row of the report. Only an answered turn has a first-packet latency."""

    case: str
    call: int
    position: int
    outcome: Outcome
    reference: str | None = None
    failure: str | None = None
    first_packet_ms: float | None = None
    server_first_packet_ms: float | None = None
    stages_ms: dict[str, float] = field(default_factory=dict)
    split: bool = False
    stalls_ms: list[float] = field(default_factory=list)
    transcript: str | None = None
    reply: str = ""
    errors: list[str] = field(default_factory=list)
    microphone_lag_ms: float = 0.0
    last_number_ms: float | None = None
    """Only from a server that reports its timing, since only ours is known to send each word with its sound."""


@dataclass(frozen=True)
class Exchange:
    """A case as it was spoken, and all that followed until the next."""

    case: Case
    timeline: Timeline
    voiced_until: float
    failure: str | None = None
    microphone_lag: float = 0.0


def score_turn(exchange: Exchange, call: int, position: int) -> Turn:
    timeline, finished = exchange.timeline, exchange.voiced_until
    failure = exchange.failure or timeline.failure()
    heard = timeline.first_heard()
    outcome: Outcome = "failed" if failure else "unanswered"
    latency, timing = None, None
    if heard:
        heard_at, sound = heard
        if min(heard_at, _decided_at(timeline, sound.response_id, heard_at)) < finished:
            outcome = "cut_off"
        elif not failure:
            outcome, latency, timing = "answered", in_ms(heard_at - finished), _timing(timeline, sound.response_id)
    early = [at for at, event in timeline.events if isinstance(event, TurnCommitted | ReplyStarted) and at < finished]
    return Turn(
        case=exchange.case.name,
        call=call,
        position=position,
        outcome=outcome,
        reference=exchange.case.transcript,
        failure=failure,
        first_packet_ms=latency,
        server_first_packet_ms=timing.first_packet_ms if timing else None,
        stages_ms=timing.stages_ms if timing else {},
        split=outcome != "cut_off" and (bool(early) or len(timeline.of_kind(TurnCommitted)) > 1),
        stalls_ms=_stalls(timeline),
        transcript=timeline.transcript(),
        reply="".join(event.text for _, event in timeline.of_kind(ReplyText)),
        errors=[error.message for _, error in timeline.of_kind(ServerError) if error.code != LATE_CANCEL],
        microphone_lag_ms=in_ms(exchange.microphone_lag),
        last_number_ms=_last_number_ms(timeline, finished) if timing else None,
    )


def sounded_at(reply: Timeline, character: int) -> float:
    """A word's text follows the packet in which it starts, so this is when that packet began to play."""
    packets = written = 0
    for _, event in reply.events:
        packets += isinstance(event, ReplyAudio)
        written += len(event.text) if isinstance(event, ReplyText) else 0
        if written > character:
            break
    return reply.played[min(max(packets, 1), len(reply.played)) - 1].start


def _last_number_ms(timeline: Timeline, finished: float) -> float | None:
    """Of a reply that was heard out."""
    reply = timeline.since(finished)
    words = re.finditer(r"\S+", "".join(event.text for _, event in reply.of_kind(ReplyText)))
    starts = [word.start() for word in words if numbers(word[0])]
    whole = any(done.status == "completed" for _, done in reply.of_kind(ReplyDone))
    return in_ms(sounded_at(reply, starts[-1]) - finished) if whole and starts else None


def _decided_at(timeline: Timeline, response_id: str, heard_at: float) -> float:
    """When the server ended the turn that this reply answers. It cannot be an answer to anything said later."""
    started = min(
        (at for at, event in timeline.of_kind(ReplyStarted) if event.response_id == response_id), default=heard_at
    )
    return max((at for at, _ in timeline.of_kind(TurnCommitted) if at <= started), default=started)


def _timing(timeline: Timeline, response_id: str) -> Timing | None:
    for _, event in timeline.events:
        if isinstance(event, ReplyAudio | ReplyDone) and event.response_id == response_id and event.timing:
            return event.timing
    return None


def _stalls(timeline: Timeline) -> list[float]:
    """The times that the loudspeaker ran dry between a reply's first and last audible sound."""
    gaps = []
    for _, group in groupby(timeline.played, key=lambda sound: sound.response_id):
        sounds = list(group)
        if audible := [index for index, sound in enumerate(sounds) if sound.audible_at is not None]:
            gaps += [
                in_ms(after.start - before.end) for before, after in pairwise(sounds[audible[0] : audible[-1] + 1])
            ]
    return [gap for gap in gaps if gap > 0]
