"""Scores from written-out timelines, where every figure is exact. The caller always finishes at 2 s."""

import math

import pytest

from mindpace.benchmarks.cases import Case
from mindpace.benchmarks.latency.summary import ratio, summarise
from mindpace.benchmarks.latency.turns import Exchange, Turn, score_turn
from mindpace.benchmarks.timeline import Timeline
from mindpace.clients.events import (
    CallerTranscript,
    ReplyAudio,
    ReplyDone,
    ReplyStarted,
    ReplyText,
    ServerError,
    Timing,
    TurnCommitted,
)
from tests.mock_server import silence, tone

COMMIT = TurnCommitted()


def sound(seconds, response="a", timing=None):
    return ReplyAudio(response, response, tone(seconds), timing)


def hush(seconds):
    return ReplyAudio("a", "a", silence(seconds))


def recorded(*events):
    timeline = Timeline()
    for at, event in events:
        timeline.record(at, event, 24_000)
    return timeline


def score(*events, failure=None):
    return score_turn(Exchange(Case("case", tone(2), 2, "words"), recorded(*events), 2, failure), call=1, position=1)


@pytest.mark.parametrize(
    ("events", "outcome", "latency", "split"),
    [
        pytest.param([(2.1, COMMIT), (2.3, sound(1))], "answered", 300, False, id="plain"),
        pytest.param([(2.1, hush(0.4)), (2.1, sound(1))], "answered", 500, False, id="leading silence"),
        pytest.param([(1.5, sound(1))], "cut_off", None, False, id="spoke over the caller"),
        pytest.param([(1.5, COMMIT), (2.01, sound(1))], "cut_off", None, False, id="answered half, just after"),
        pytest.param(
            [(1.5, ReplyStarted("a")), (1.5, hush(0.6)), (1.5, sound(1))], "cut_off", None, False, id="padded"
        ),
        pytest.param(
            [(1, COMMIT), (1, ReplyStarted("a")), (2.2, COMMIT), (2.2, ReplyStarted("b")), (2.4, sound(1, "b"))],
            "answered",
            400,
            True,
            id="split silently",
        ),
        pytest.param([(2.1, hush(1))], "unanswered", None, False, id="only silence"),
        pytest.param([(2.1, sound(1)), (2.2, ReplyDone("a", "failed"))], "failed", None, False, id="failed reply"),
    ],
)
def test_outcomes(events, outcome, latency, split):
    turn = score(*events)
    assert (turn.outcome, turn.first_packet_ms, turn.split) == (outcome, latency, split)


def test_a_dropped_call_fails_even_a_turn_that_had_begun_well():
    assert score((2.1, sound(1)), failure="dropped").outcome == "failed"


def test_stalls_are_underruns_inside_one_reply():
    before = [(2.1, hush(0.1))]
    burst = [(2.5, sound(0.5)), (2.5, sound(0.5)), (3.4, sound(0.5))]
    late = [(4.25, sound(0.25)), (4.55, sound(0.1))]
    after = [(6, hush(0.1)), (8, sound(1, "b"))]
    assert score(*before, *burst, *late, *after).stalls_ms == [250, 50]


def test_stopping_playback_drops_what_was_queued():
    timeline = recorded((1, sound(1)), (1, sound(1)), (1, sound(1)))
    timeline.stop_playback(2.5)
    assert (timeline.quiet_at, timeline.seconds_played(until=9), timeline.seconds_played(until=1.25)) == (
        2.5,
        1.5,
        0.25,
    )


def test_transcripts_errors_and_the_servers_figure():
    turn = score(
        (1, CallerTranscript("x", "won")),
        (1.1, CallerTranscript("x", "one")),
        (2.1, CallerTranscript("y", " two")),
        (2.2, sound(1, timing=Timing(190, {"detect": 80}))),
        (3, ServerError("broken")),
        (3, ServerError("nothing to cancel", "response_cancel_not_active")),
    )
    assert (turn.transcript, turn.errors) == ("one two", ["broken"])
    assert (turn.server_first_packet_ms, turn.stages_ms) == (190, {"detect": 80})


@pytest.mark.parametrize(("status", "expected"), [("completed", 1200), ("cancelled", None)])
def test_the_last_number_is_timed_in_a_whole_reply(status, expected):
    events = []
    for words in ("Take 3.", " That leaves", " 7", " pears."):
        events += [(2.2, sound(0.5, timing=Timing(190, {}))), (2.2, ReplyText("a", words))]
    turn = score(*events, (2.3, ReplyDone("a", status)))
    assert turn.last_number_ms == expected
    assert summarise([turn, answered(100), answered(100)]).last_number_ms is None


def answered(ms, **fields):
    return Turn("case", 1, 1, "answered", first_packet_ms=ms, **fields)


@pytest.mark.parametrize("outcome", ["cut_off", "unanswered", "failed"])
def test_missing_the_slow_turns_gains_nothing(outcome):
    honest = summarise([answered(ms) for ms in (100, 200, 300, 400, 500)])
    evasive = summarise([answered(100), answered(200), answered(300), *[Turn("case", 1, 1, outcome)] * 2])
    assert (evasive.first_packet_ms.p50.value, evasive.first_packet_ms.p95.value) == (300, math.inf)
    assert [ratio(evasive.first_packet_ms, honest.first_packet_ms, name) for name in ("p50", "p95")] == [1, None]
    assert evasive.answered_first_packet_ms.p50.value == 200
    assert evasive.cut_off_rate.value == (0.4 if outcome == "cut_off" else 0)


def test_summary():
    summary = summarise(
        [
            answered(
                200, server_first_packet_ms=195, stages_ms={"detect": 10}, reference="7 cats", transcript="seven cats"
            ),
            answered(300, server_first_packet_ms=260, stages_ms={"detect": 30, "wait": 5}, reference="never heard"),
            answered(400, server_first_packet_ms=410, stalls_ms=[100, 101, 20], transcript="no reference"),
        ]
    )
    assert (summary.server_minus_client_median_ms, summary.server_minus_client_worst_ms) == (-5, -40)
    assert summary.stage_medians_ms == {"detect": 20, "wait": 5}
    assert (summary.longest_stall_ms, summary.long_stalls, summary.word_error) == (101, 1, 0.5)
    assert summarise([answered(200, reference="no transcripts")]).word_error is None


def test_drift_compares_the_end_of_a_long_call_with_its_middle():
    call = [answered(ms) for ms in [50] * 40 + [200] * 20 + [300] * 20]
    assert (summarise(call).drift, summarise(call[:-1]).drift) == (1.5, None)
