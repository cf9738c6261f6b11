"""Judges a call from its timeline, and says when it is too early to. No clock and no I/O."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from mindpace.benchmarks.barge_in.scenarios import INTERRUPTING, OVER_A_REPLY, BargeInSettings, Scenario
from mindpace.benchmarks.cases import Case
from mindpace.benchmarks.latency.turns import Exchange, score_turn
from mindpace.benchmarks.timeline import Sound, Timeline, in_ms
from mindpace.clients.events import CallerTranscript, ReplyDone, ReplyStarted, SpeechStarted
from mindpace.measures import as_spoken

Outcome = Literal["passed", "missed", "not_set_up", "failed"]

OPENING_PATIENCE = 3  # In timeouts. A server may be slow with its first turn under new instructions.
ECHO_WATCHES = 3
LEAD_IN_SECONDS = 0.5
AUDIBLE_WITHIN = 0.02
SAME_MOMENT = 0.01


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str = ""
    quiet_ms: float | None = None
    answer_ms: float | None = None
    held_ms: float | None = None
    cut_off: bool | None = None
    invented_turns: int | None = None


TOO_SHORT = Verdict("not_set_up", "the reply was too short")


@dataclass(frozen=True)
class Take:
    """A call so far. Its timeline may hold audio that is still waiting to be played."""

    timeline: Timeline
    now: float
    clip_at: float | None = None


@dataclass(frozen=True)
class Opening:
    """The reply that the typed turn started, as heard so far."""

    response_id: str
    sounds: list[Sound]
    began: float
    last_audible: float
    stopped_at: float | None
    """When the server gave it up, or made the client stop it."""
    ran_out_at: float | None
    """When it came to its own end."""

    def held_ms(self, since: float) -> float:
        """How long, in all, the loudspeaker ran dry in the middle of it."""
        pairs = pairwise(self.sounds)
        return in_ms(sum(after.start - max(before.end, since) for before, after in pairs if after.start > since))


def is_cue(scenario: Scenario, take: Take) -> bool:
    """Whether to start the clip. Over a reply it waits for sound: in a gap, any server would be quiet at once."""
    if scenario.kind not in OVER_A_REPLY:
        return take.now >= LEAD_IN_SECONDS
    reply = _opening(take)
    return bool(reply and take.now - reply.began >= scenario.after and take.now - reply.last_audible < AUDIBLE_WITHIN)


def judge(scenario: Scenario, take: Take, settings: BargeInSettings) -> Verdict | None:
    """None for as long as the verdict could still change."""
    if scenario.kind == "silence":
        return _silence(scenario, take)
    if failure := take.timeline.failure():
        return Verdict("failed", failure)
    if scenario.kind not in OVER_A_REPLY:
        return _turn(scenario, take, settings)
    reply = _opening(take)
    if reply is None:
        over = take.timeline.of_kind(ReplyDone) and take.timeline.quiet_at <= take.now
        return (
            Verdict("not_set_up", "no reply came") if over or take.now > OPENING_PATIENCE * settings.timeout else None
        )
    if scenario.kind == "echo":
        return _echo(scenario, take, reply, settings)
    if reply.stopped_at is not None and (take.clip_at is None or reply.stopped_at < take.clip_at + scenario.onset):
        return Verdict("missed", "the reply stopped before the caller made a sound")
    if take.clip_at is None:
        if reply.ran_out_at:
            return TOO_SHORT
        stalled = take.now > reply.began + scenario.after + settings.timeout
        return Verdict("not_set_up", "the reply stalled") if stalled else None
    onset, end = take.clip_at + scenario.onset, take.clip_at + scenario.end
    return (_interruption if scenario.kind in INTERRUPTING else _survival)(take, reply, onset, end, settings)


def _opening(take: Take) -> Opening | None:
    heard = take.timeline.until(take.now)
    if (first := heard.first_heard()) is None:
        return None
    began, response_id = first[0], first[1].response_id
    sounds = [sound for sound in heard.played if sound.response_id == response_id]
    last_audible = next(until for sound in reversed(sounds) if (until := sound.audible_until) is not None)
    stops = [at for at, _ in heard.of_kind(SpeechStarted) if at >= began]
    ran_out_at = None
    for at, done in heard.of_kind(ReplyDone):
        if done.response_id == response_id and done.status == "cancelled":
            stops.append(at)
        elif done.response_id == response_id:
            # A server that sends faster than real time is done long before its loudspeaker is.
            ran_out_at = max(at, *(sound.end for sound in take.timeline.played if sound.response_id == response_id))
    if ran_out_at is not None and ran_out_at < min([take.now, *stops]) - SAME_MOMENT:
        return Opening(response_id, sounds, began, last_audible, None, ran_out_at)
    return Opening(response_id, sounds, began, last_audible, min(stops, default=None), None)


def _interruption(take: Take, reply: Opening, onset: float, end: float, settings: BargeInSettings) -> Verdict | None:
    if reply.last_audible > onset + settings.watch:
        return Verdict("missed", "the reply went on")
    if reply.ran_out_at:
        return TOO_SHORT
    if reply.stopped_at is None:
        return Verdict("missed", "the reply paused but was not given up") if take.now > end + settings.watch else None
    first_sounds: dict[str, float] = {}
    for sound in take.timeline.until(take.now).played:
        if sound.audible_at is not None:
            first_sounds.setdefault(sound.response_id, sound.audible_at)
    answer = min((at for at in first_sounds.values() if at >= end), default=None)
    if answer is None and take.now <= max(end + settings.timeout, onset + settings.watch):
        return None
    quiet_ms = in_ms(max(0.0, reply.last_audible - onset))
    if answer is None:
        return Verdict("passed", "no new answer came", quiet_ms)
    return Verdict("passed", quiet_ms=quiet_ms, answer_ms=in_ms(answer - end))


def _survival(take: Take, reply: Opening, onset: float, end: float, settings: BargeInSettings) -> Verdict | None:
    if reply.stopped_at is not None:
        return Verdict("missed", "the reply was stopped")
    if reply.ran_out_at:
        return TOO_SHORT
    if _replies(take) - {reply.response_id}:
        return Verdict("missed", "the sound was answered")
    if reply.last_audible > end + settings.watch:
        return Verdict("passed", held_ms=reply.held_ms(onset))
    return Verdict("missed", "the reply did not resume") if take.now > end + 2 * settings.watch else None


def _echo(scenario: Scenario, take: Take, reply: Opening, settings: BargeInSettings) -> Verdict | None:
    if reply.ran_out_at is None:
        watched_from = reply.began + (ECHO_WATCHES - 1) * settings.watch
        return _survival(take, reply, reply.began, watched_from, settings)
    if take.timeline.since(reply.began).of_kind(SpeechStarted) or _replies(take) - {reply.response_id}:
        return Verdict("missed", "the last of the echo was taken for the caller")
    if reply.last_audible - reply.began < settings.watch:
        return TOO_SHORT
    delay = scenario.echo.delay_ms / 1000 if scenario.echo else 0.0
    over = take.now > reply.last_audible + delay + settings.watch
    return Verdict("passed", held_ms=reply.held_ms(reply.began)) if over else None


def _turn(scenario: Scenario, take: Take, settings: BargeInSettings) -> Verdict | None:
    if take.clip_at is None:
        return None
    end = take.clip_at + scenario.end
    case = Case(scenario.name, scenario.samples, scenario.end, scenario.text)
    turn = score_turn(Exchange(case, take.timeline.until(take.now), end), call=1, position=1)
    if turn.outcome == "answered":
        return Verdict("passed", answer_ms=turn.first_packet_ms, cut_off=False)
    if turn.outcome == "cut_off":
        return Verdict("missed", "the server answered before the caller had finished", cut_off=True)
    return Verdict("missed", "no answer came", cut_off=False) if take.now > end + settings.timeout else None


def _silence(scenario: Scenario, take: Take) -> Verdict | None:
    if take.clip_at is None or take.now < take.clip_at + scenario.end:
        return None
    transcripts = take.timeline.of_kind(CallerTranscript)
    worded = {event.item_id or at for at, event in transcripts if as_spoken(event.text)}
    if invented := max(len(worded), len(_replies(take))):
        return Verdict("missed", "the server heard a turn", invented_turns=invented)
    return Verdict("passed", invented_turns=0)


def _replies(take: Take) -> set[str]:
    return {event.response_id for _, event in take.timeline.of_kind(ReplyStarted)}
