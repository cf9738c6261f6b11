import subprocess
import sys

import numpy as np
import pytest
import soundfile

from mindpace.audio.files import read_audio, write_audio
from mindpace.audio.levels import voiced_span
from mindpace.clients import file_talk, local_server
from mindpace.clients.file_talk import talk_file
from mindpace.errors import MindpaceError
from tests.mock_server import DROP, Reply, mock_server, silence, tone


@pytest.fixture
def question(tmp_path):
    write_audio(tmp_path / "question.wav", np.concatenate([tone(0.5), silence(2), tone(0.5)]), 24_000)
    return tmp_path / "question.wav"


def test_the_whole_file_is_one_turn(question, tmp_path, capsys):
    timing = {"first_packet_ms": 212, "stages_ms": {"detect": 80}}
    reply = Reply((("tone", 0.2), ("tone", 0.3)), text="[red]Hi\x1b]0;title\x07\nthere", timing=timing)
    formats = {"input": {"type": "audio/pcm", "rate": 16_000}, "output": {"type": "audio/pcm", "rate": 22_050}}
    with mock_server(reply, formats=formats) as server:
        talk_file(question, tmp_path / "new" / "answer.wav", server.url)
    assert len(server.audio()) == 3 * 16_000 * 2
    assert len(server.got("input_audio_buffer.commit")) == 1
    answer = soundfile.info(tmp_path / "new" / "answer.wav")
    assert (answer.samplerate, answer.duration) == (22_050, 0.5)
    assert capsys.readouterr().out.splitlines() == [
        "You: hello there",
        "Assistant: [red]Hi]0;title there",
        "  first packet 212 ms (detect 80)",
    ]


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("missing.wav", "answer.wav", "No such file"),
        ("silent.wav", "answer.wav", "holds no speech"),
        ("question.wav", "answer.txt", "must end in"),
        ("question.wav", "question.wav/answer.wav", "cannot write"),
        ("question.wav", "question.wav", "overwrite the question"),
    ],
)
def test_files_are_checked_before_a_server_starts(question, tmp_path, monkeypatch, source, target, cause):
    monkeypatch.setattr(local_server, "local_server", lambda: pytest.fail("a server was started"))
    write_audio(tmp_path / "silent.wav", silence(1), 24_000)
    with pytest.raises(MindpaceError, match=cause):
        talk_file(tmp_path / source, tmp_path / target)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(({"type": "error", "error": {"message": "too long"}},)), "could not answer: too long"),
        (Reply(status="failed"), "did not finish"),
        (Reply(()), "no audio"),
        (Reply(heard=""), "no words"),
        (Reply((("tone", 0.1), DROP)), "ended the call"),
        (Reply((("wait", 60),)), "sent nothing"),
    ],
)
def test_no_answer_writes_no_file(question, tmp_path, monkeypatch, reply, cause):
    monkeypatch.setattr(file_talk, "PATIENCE_SECONDS", 2)
    with mock_server(reply) as server, pytest.raises(MindpaceError, match=cause):
        talk_file(question, tmp_path / "answer.wav", server.url)
    assert not (tmp_path / "answer.wav").exists()


@pytest.mark.models
def test_the_command_answers_a_spoken_question(server_url, say, tmp_path):
    write_audio(tmp_path / "question.flac", say("What is the capital of France?", rate=44_100), 44_100)
    files = ["--in", tmp_path / "question.flac", "--out", tmp_path / "answer.wav"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "mindpace", "talk", "--url", server_url, *files], text=True
    )
    assert "capital of france" in printed.lower()
    assert "Paris" in printed
    start, end = voiced_span(read_audio(tmp_path / "answer.wav", 16_000), 16_000)
    assert end - start > 4_000
