"""The whole benchmark, in real time, against a server whose faults are known."""

import json
from dataclasses import replace

import numpy as np
import pytest

from mindpace.audio.files import write_audio
from mindpace.benchmarks.cases import Case
from mindpace.benchmarks.latency.calls import LatencySettings, measure
from mindpace.benchmarks.latency.run import bench_latency
from mindpace.errors import MindpaceError
from tests.mock_server import DROP, Reply, mock_server, silence, tone

QUICK = LatencySettings(gap=0.1, timeout=3)
WORD = Case("word", np.concatenate([tone(0.2), silence(0.1)]), 0.2, "hello there")
HESITANT = Case("hesitant", np.concatenate([tone(0.2), silence(0.8), tone(0.4)]), 1.4, "hello there")
WARM_UP = Reply()
SLACK_MS = 250  # A busy machine can only add time.


async def run(server, cases, **settings):
    return await measure(server.url, None, cases, replace(QUICK, **settings), lambda turn: None)


async def test_measures_delay_leading_silence_and_stalls():
    slow = Reply((("wait", 0.4), ("tone", 0.1)))
    padded = Reply((("silence", 0.4), ("tone", 0.1)))
    stalling = Reply((("tone", 0.2), ("wait", 0.8), ("tone", 0.1)))
    formats = {"input": {"type": "audio/pcm", "rate": 16_000}, "output": {"type": "audio/pcma"}}
    with mock_server(WARM_UP, slow, padded, stalling, formats=formats) as server:
        turns = await run(server, [WORD] * 3, turns_per_call=2)
    for turn, expected in zip(turns, (500, 500, 100), strict=True):
        assert expected - 1 <= turn.first_packet_ms < expected + SLACK_MS
    assert [turn.stalls_ms for turn in turns] == [[], [], [pytest.approx(600, abs=SLACK_MS)]]
    assert [(turn.call, turn.position) for turn in turns] == [(1, 1), (1, 2), (2, 1)]
    assert {len(event["audio"]) for event in server.got("input_audio_buffer.append")} == {856}  # 20 ms in base64.


async def test_tells_a_cut_off_from_a_silent_split():
    eager, slow = Reply((("tone", 5),)), Reply((("wait", 5), ("tone", 1)), heard="hello")
    with mock_server(WARM_UP, eager, Reply(), slow, Reply(heard="there")) as server:
        cut, split, _ = await run(server, [HESITANT, HESITANT, WORD])
    assert (cut.outcome, cut.first_packet_ms, cut.split) == ("cut_off", None, False)
    assert (split.outcome, split.split, split.transcript) == ("answered", True, "hello there")
    assert len(server.got("conversation.item.truncate")) == 1


async def test_a_fault_costs_one_turn_and_a_new_call():
    faults = Reply((DROP,)), Reply((("wait", 60),)), Reply((("tone", 0.1), ("wait", 60))), Reply((), status="failed")
    with mock_server(WARM_UP, *faults, busy_calls=(3,)) as server:
        turns = await run(server, [WORD] * 5, timeout=1)
    assert [turn.outcome for turn in turns] == ["failed", "unanswered", "failed", "failed", "answered"]
    assert [turn.call for turn in turns] == [1, 2, 3, 4, 5]
    assert "out of order" in turns[0].failure
    assert turns[2].failure == "the reply never ended"


async def test_a_server_that_stays_away_fails_the_remaining_turns():
    with mock_server(busy_calls=range(3, 99)) as server:
        turns = await run(server, [WORD] * 3, turns_per_call=1, timeout=1)
    assert [turn.outcome for turn in turns] == ["answered", "failed", "failed"]


async def test_a_long_reply_is_cancelled_and_truncated():
    with mock_server(WARM_UP, Reply((("tone", 20), ("wait", 60)))) as server:
        turns = await run(server, [WORD] * 2, listen=0.3)
    assert [(turn.outcome, turn.position) for turn in turns] == [("answered", 1), ("answered", 2)]
    assert len(server.got("response.cancel")) == 1
    (truncate,) = server.got("conversation.item.truncate")
    assert 299 <= truncate["audio_end_ms"] < 2_000


async def test_manual_turns_commit_at_the_last_voiced_sample():
    with mock_server(WARM_UP, Reply((("wait", 0.3), ("tone", 0.1)))) as server:
        (turn,) = await run(server, [WORD], turns="manual")
    assert 299 <= turn.first_packet_ms < 300 + SLACK_MS
    assert len(server.audio()) == 2 * len(tone(0.2)) * 2  # Two turns of two bytes a sample, and nothing between.


async def test_a_reply_that_ignored_the_commit_is_no_answer():
    with mock_server(takes_commits=False) as server:
        (turn,) = await run(server, [WORD], turns="manual")
    assert (turn.outcome, turn.first_packet_ms) == ("failed", None)


@pytest.fixture
def audio(tmp_path):
    for name in ("a.wav", "b.wav"):
        write_audio(tmp_path / "audio" / name, WORD.samples, 24_000)
    (tmp_path / "audio" / "metadata.csv").write_text("file_name,transcript\na.wav,hello world\n")
    return tmp_path / "audio"


def test_reports_servers_side_by_side(audio, tmp_path, capsys):
    timed = Reply(timing={"first_packet_ms": 100, "stages_ms": {"[/odd]": 7}})
    outputs = {"json_path": tmp_path / "new" / "report.json", "plot_path": tmp_path / "new" / "plot.png"}
    with mock_server(WARM_UP, timed) as good, mock_server(WARM_UP, Reply((DROP,))) as bad:
        bench_latency([f"{good.url}?key=secret", bad.url], audio=audio, limit=1, settings=QUICK, **outputs)
    assert good.got("session.update") == bad.got("session.update")
    text, table = outputs["json_path"].read_text(), capsys.readouterr().out
    first, second = json.loads(text)["servers"]
    assert first["summary"]["first_packet_ms"]["p50"]["value"] == first["turns"][0]["first_packet_ms"]
    assert (first["summary"]["word_error"], first["ratio_to_first_server"]["first_packet_ms"]["p50"]) == (0.5, 1)
    assert (second["summary"]["failed"], second["summary"]["first_packet_ms"]["p50"]["value"]) == (1, None)
    assert "missed" in table
    assert "Median [/odd]" in table
    assert "secret" not in text + table
    assert outputs["plot_path"].read_bytes().startswith(b"\x89PNG")


def test_servers_can_take_turns(audio, capsys):
    with mock_server() as first, mock_server() as second:
        urls, settings = [first.url, second.url], replace(QUICK, turns_per_call=1)
        results = bench_latency(urls, audio=audio, limit=1, repeat=2, alternate=True, settings=settings)
    order = [line.partition(": ")[0] for line in capsys.readouterr().err.splitlines() if "/2 " in line]
    assert order == [result.server for result in results] * 2


def test_the_last_server_is_measured_again_at_each_eagerness(audio):
    with mock_server() as first, mock_server() as last:
        results = bench_latency(
            [first.url, last.url], audio=audio, limit=1, repeat=2, eagerness=["low"], settings=QUICK
        )
    assert [(result.server.endswith(", low"), len(result.turns)) for result in results] == [(0, 2), (0, 2), (1, 2)]
    assert "semantic_vad" not in json.dumps(first.got("session.update"))
    asked = last.got("session.update")[-1]["session"]["audio"]["input"]["turn_detection"]
    assert asked == {"type": "semantic_vad", "eagerness": "low"}


def test_mistakes_show_before_anything_is_measured(audio, tmp_path):
    with mock_server() as server, mock_server(api_key="secret") as locked:
        for urls, options, cause in [
            ([server.url], {"limit": 0}, "--limit"),
            ([server.url], {"json_path": tmp_path}, "cannot write"),
            ([server.url], {"plot_path": tmp_path / "plot.txt"}, "must end in"),
            ([server.url, "nonsense"], {}, "not a server address"),
            ([server.url, locked.url], {}, "check the API key"),
        ]:
            with pytest.raises(MindpaceError, match=cause):
                bench_latency(urls, audio=audio, **options)
    assert not server.audio()


@pytest.mark.parametrize(
    "wrong",
    [
        {"turns": "both"},
        {"turns_per_call": 0},
        {"listen": -1},
        {"timeout": np.nan},
        {"eagerness": "keen"},
        {"eagerness": "low", "turns": "manual"},
    ],
)
def test_wrong_settings_name_the_option(wrong):
    with pytest.raises(MindpaceError, match=f"--{next(iter(wrong)).replace('_', '-')} must"):
        LatencySettings(**wrong)
