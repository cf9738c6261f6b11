"""`mindpace eval --url`, on servers with known replies."""

import json

import pytest
from typer.testing import CliRunner

from mindpace.audio.files import write_audio
from mindpace.benchmarks.spoken_eval import Session, evaluate_spoken
from mindpace.cli import app
from mindpace.errors import MindpaceError
from mindpace.formulation.recogniser import Transcript
from mindpace.training.evaluation.exam import open_exam
from mindpace.training.rows import Row, Turn, write_rows
from tests.mock_server import Reply, mock_server, silence
from tests.scripted import scripted_server, thinker, tones


@pytest.fixture
def rows(tmp_path):
    write_audio(clip := tmp_path / "clip.wav", tones("hello penguins 0.1"), 24_000)
    row = Row(messages=(Turn(role="user", audio=clip, content="hello penguins"),), answer="17")
    write_rows(tmp_path / "rows.jsonl", [row] * 3)
    return tmp_path / "rows.jsonl"


def run(data, url, *flags):
    out = data.with_name("out.json")
    CliRunner().invoke(app, ["eval", str(data), "--url", url, "--out", str(out), *flags], catch_exceptions=False)
    return json.loads(out.read_text())


def test_any_server_is_scored_and_timed_and_a_reply_that_is_not_heard_is_wrong(rows):
    slow, mute = Reply((("wait", 0.2), ("tone", 0.1)), text="It is 17."), Reply((("silence", 0.1),), text="It is 17.")
    with mock_server(slow, mute, Reply(text="It is 15."), api_key="own-key") as server:
        run(rows, server.url, "--api-key", "own-key", "--limit", "2")
        report = run(rows, server.url, "--api-key", "own-key", "--resume")
        assert "mindpace" not in str(server.got("session.update"))
        with pytest.raises(MindpaceError, match="no think modes"):
            run(rows, server.url, "--api-key", "own-key", "--think", "full")
    assert [reply["right"] for reply in report["replies"]] == [True, False, False]
    first, second, _ = (reply["timing"]["first_packet_ms"] for reply in report["replies"])
    assert first >= 200 and second is None
    latency = report["scores"]["latency"]
    assert (latency["first_packet_p95_ms"]["value"], latency["word_error"]) == (None, 0.5)
    assert "own-key" not in json.dumps(report)


def test_mindpace_gives_its_thoughts_too(rows):
    with scripted_server() as server:
        server.model.reply = thinker("The pitch rises.", "So.", "17.")
        report = run(rows, f"ws://{server.url}", "--think", "full", "--limit", "1")
    scores = report["scores"]
    assert (scores["accuracy"]["count"], scores["thinking"]["cites_sound"]["count"]) == (1, 1)
    assert scores["latency"]["first_packet_p50_ms"]["value"] > 0


def test_a_clip_is_committed_by_hand_with_its_question_typed(tmp_path):
    write_audio(tmp_path / "quiet.wav", silence(0.3), 24_000)
    record = {"audio_id": "quiet.wav", "question": "What is it?", "choices": ["Rain", "Nothing"], "answer": "Nothing"}
    (data := tmp_path / "mmau.json").write_text(json.dumps([record]))
    with scripted_server() as server:
        server.model.reply = lambda message: "Nothing." if "- Rain" in message and "(silence)" in message else "Rain."
        report = run(data, f"ws://{server.url}")
        assert (report["settings"]["turns"], report["replies"][0]["right"]) == ("manual", True)
        with pytest.raises(MindpaceError, match="holds no speech"):
            run(data, f"ws://{server.url}", "--turns", "server")


def test_a_recogniser_scores_what_was_said_and_not_what_the_server_claims(rows):
    class Recogniser:
        quick = True

        def transcribe(self, audio, draft):
            yield
            return Transcript("It is 70.")

    with mock_server(Reply((("tone", 0.3),), text="It is 17.")) as server:
        with open_exam(str(rows), rows.with_name("out.json"), limit=1) as exam:
            scores = evaluate_spoken(exam, server.url, None, Session(recogniser="scripted"), Recogniser())
        assert (scores.accuracy.count, scores.failed.count) == (0, 0)


def test_rows_that_cannot_be_said_are_listed_before_any_call(tmp_path):
    turns = Turn(role="user", content="Hi"), Turn(role="assistant", content="Yes?"), Turn(role="user", content="So")
    write_rows(data := tmp_path / "rows.jsonl", [Row(id=name, messages=turns) for name in "ab"])
    with mock_server() as server, pytest.raises(MindpaceError, match=r"row 'a': it has tools or earlier .*\nrow 'b'"):
        run(data, server.url)
    assert not server.requests
