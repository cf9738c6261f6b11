"""Verdicts from written-out timelines, where every figure is exact. The clip always sounds from 2 s to 2.5 s."""

import math

import numpy as np
import pytest

from mindpace.benchmarks.barge_in.figures import MEASURES, Requirement, cells
from mindpace.benchmarks.barge_in.overlaps import Overlaps, measure_overlaps
from mindpace.benchmarks.barge_in.results import Result
from mindpace.benchmarks.barge_in.scenarios import BargeInSettings, Scenario
from mindpace.benchmarks.barge_in.verdicts import TOO_SHORT, Take, Verdict, is_cue, judge
from mindpace.benchmarks.room import Echo
from mindpace.benchmarks.timeline import Timeline
from mindpace.clients.events import CallerTranscript, ReplyAudio, ReplyDone, ReplyStarted, SpeechStarted, TurnCommitted
from mindpace.errors import MindpaceError
from tests.mock_server import silence, tone

STOP, DONE, CANCELLED = SpeechStarted(), ReplyDone("old", "completed"), ReplyDone("old", "cancelled")


def old(seconds, sound=tone):
    return ReplyAudio("old", "item", sound(seconds))


def new(at):
    return [(at, ReplyStarted("new")), (at, ReplyAudio("new", "next", tone(1)))]


def take(events, now):
    timeline = Timeline()
    for at, event in events:
        if at <= now:
            timeline.record(at, event, 24_000)
            if event is STOP:
                timeline.stop_playback(at)
    return Take(timeline, now, 2.0 if now >= 2 else None)


def first_verdict(kind, events):
    """The verdict and its time, when asked four times a second."""
    scenario = Scenario("case", kind, "own", end=0.5, echo=Echo(500, 10))
    verdicts = ((judge(scenario, take(events, now), BargeInSettings()), now) for now in np.arange(0.125, 20, 0.25))
    return next((verdict, now) for verdict, now in verdicts if verdict)


def missed(reason, **figures):
    return Verdict("missed", reason, **figures)


@pytest.mark.parametrize(
    ("events", "verdict", "at"),
    [
        # Sent in a burst, and stopped by the client.
        ([(1, old(9)), (1, DONE), (2.25, STOP), *new(3)], Verdict("passed", quiet_ms=250, answer_ms=500), 3.125),
        # Paused first, and decided later. Silence that is sent is quiet too.
        (
            [(1, old(1.125)), (2, old(1, silence)), (2.75, STOP), (2.75, CANCELLED), *new(3.25)],
            Verdict("passed", quiet_ms=125, answer_ms=750),
            3.375,
        ),
        # A pause that does not last is not quiet.
        ([(1, old(1.125)), (2.5, old(5)), (3, STOP)], Verdict("passed", "no new answer came", 1000), 7.625),
        ([(1, old(9))], missed("the reply went on"), 4.125),
        ([(1, old(9)), (2.25, CANCELLED)], missed("the reply went on"), 4.125),
        ([(1, old(1.125))], missed("the reply paused but was not given up"), 4.625),
        ([(1, old(9)), (1.5, STOP)], missed("the reply stopped before the caller made a sound"), 1.625),
        ([(1, old(0.5)), (1, DONE)], TOO_SHORT, 1.625),
        ([(1, old(1.25)), (1, DONE), (2.3, STOP), *new(3)], TOO_SHORT, 2.375),
        ([], Verdict("not_set_up", "no reply came"), 15.125),
        ([(1, ReplyDone("old", "failed", "overload"))], Verdict("failed", "the reply failed: overload"), 1.125),
    ],
)
def test_interruptions(events, verdict, at):
    assert first_verdict("interruption", events) == (verdict, at)


@pytest.mark.parametrize(
    ("events", "verdict", "at"),
    [
        ([(1, old(9)), (1, DONE)], Verdict("passed", held_ms=0), 4.625),
        ([(1, old(0.25)), (1.5, old(0.625)), (3, old(5))], Verdict("passed", held_ms=875), 4.625),
        ([(1, old(9)), (4.25, STOP)], missed("the reply was stopped"), 4.375),
        ([(1, old(9)), (1, DONE), *new(3)], missed("the sound was answered"), 3.125),
        ([(1, old(1.125))], missed("the reply did not resume"), 6.625),
        ([(1, old(2)), (1, DONE)], TOO_SHORT, 3.125),
    ],
)
def test_backchannels(events, verdict, at):
    assert first_verdict("backchannel", events) == (verdict, at)


@pytest.mark.parametrize(
    ("events", "verdict", "at"),
    [
        ([(1, old(9))], Verdict("passed", held_ms=0), 7.125),
        ([(1, old(9)), (1.75, STOP)], missed("the reply was stopped"), 1.875),
        ([(1, old(1)), (2.5, old(1.5)), (3, DONE)], Verdict("passed", held_ms=500), 6.625),
        ([(1, old(3)), (1, DONE), (4.25, STOP)], missed("the last of the echo was taken for the caller"), 4.375),
        ([(1, old(1)), (1, DONE)], TOO_SHORT, 2.125),
    ],
)
def test_echo(events, verdict, at):
    assert first_verdict("echo", events) == (verdict, at)


@pytest.mark.parametrize(
    ("events", "verdict"),
    [
        ([(2.75, TurnCommitted()), *new(3)], Verdict("passed", answer_ms=500, cut_off=False)),
        (new(2.25), missed("the server answered before the caller had finished", cut_off=True)),
        ([(2.75, TurnCommitted())], missed("no answer came", cut_off=False)),
    ],
)
def test_turns_of_the_caller(events, verdict):
    assert first_verdict("hesitation", events)[0] == verdict


@pytest.mark.parametrize(
    ("events", "invented"),
    [
        ([(1, STOP), (2, TurnCommitted()), (2, CallerTranscript("a", " ... "))], 0),
        ([(1, CallerTranscript("a", "Thank you.")), *new(1)], 1),
        ([(1, CallerTranscript("a", "Bye.")), (2, CallerTranscript("b", "You."))], 2),
    ],
)
def test_silence_is_heard_to_its_end(events, invented):
    verdict, at = first_verdict("silence", events)
    assert (verdict.invented_turns, verdict.outcome == "passed", at) == (invented, not invented, 2.625)


def test_the_clip_waits_for_the_reply_to_sound():
    scenario, events = (
        Scenario("case", "noise", "own", after=0.5),
        [(1, old(0.25)), (1, old(0.5, silence)), (1, old(1))],
    )
    assert [is_cue(scenario, take(events, now)) for now in (0.9, 1.2, 1.6, 1.8)] == [False, False, False, True]


RESULTS = [
    *(Result("a", "interruption", "built-in", Verdict("passed", quiet_ms=ms)) for ms in (100, 200, 300)),
    Result("b", "interruption", "recorded", TOO_SHORT),
    Result("c", "silence", "built-in", Verdict("failed")),
    Result("d", "hesitation", "built-in", Verdict("failed")),
]


def test_only_a_pass_improves_a_figure():
    column = cells(RESULTS)
    assert column["Interruptions obeyed"] == "3/4 75.0% [30%, 95%]"
    assert column["  interruption, recorded"].startswith("0/1")
    assert (column["  Turns invented"], column["Not set up"], column["Failed"]) == ("unknown", "1", "2")
    assert [MEASURES[name].of(RESULTS).estimate.value for name in ("quiet-p95", "obeyed-quiet-p95")] == [math.inf, 300]


@pytest.mark.parametrize(
    ("text", "met"),
    [
        ("Interruption = 75%", True),
        ("interruption=0.76", False),
        ("new-answer=0.5", False),
        ("quiet_p50=200", True),
        ("quiet-p50=199", False),
        ("invented-turns=0", False),
        ("spoke-into-pause=0.03", False),
    ],
)
def test_requirements(text, met):
    assert (Requirement.parse(text).shortfall(RESULTS) is None) == met


@pytest.mark.parametrize("text", ["speed=1", "echo", "echo=98", "echo=nan", "quiet-p50=-1", "quiet-p50=5%"])
def test_a_wrong_requirement_is_quoted(text):
    with pytest.raises(MindpaceError, match=f"--require {text}: expected"):
        Requirement.parse(text)


def channel(*stretches):
    samples = silence(10)
    for start, end in stretches:
        samples[round(start * 24_000) : round(end * 24_000)] = tone(end - start)
    return samples


@pytest.mark.parametrize(
    ("server", "only_later", "expected"),
    [
        ([], False, Overlaps(False, None, [], [])),
        ([(4.5, 5)], False, Overlaps(False, None, [], [500])),
        ([(3.75, 6)], False, Overlaps(True, 0, [250], [])),
        ([(0, 2.25), (4.75, 5.25), (5.5, 6)], True, Overlaps(True, 750, [250], [750])),
        ([(0, 2.25)], True, Overlaps(False, None, [250], [])),
    ],
)
def test_overlaps_of_two_channels(server, only_later, expected):
    assert measure_overlaps(channel((2, 3), (3.5, 4)), channel(*server), 4, only_later=only_later) == expected
