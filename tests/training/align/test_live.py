import json

import pytest

from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.training.listening.live import bench_listening
from tests.scripted import scripted_server, tones


@pytest.fixture
def data(tmp_path):
    write_audio(tmp_path / "clip.wav", tones("0.1 hello station 0.1"), 24_000)
    asked = {"task": "pace", "choices": ["fast", "slow"], "messages": [{"role": "user", "audio": "clip.wav"}]}
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps(asked | {"answer": each}) for each in asked["choices"]))
    return str(tmp_path / "rows.jsonl")


def test_rows_are_asked_over_calls_and_scored(data, tmp_path):
    with scripted_server() as server:
        server.model.reply = "It sounds fast."
        bench_listening(data, f"http://{server.url}", None, tmp_path / "out.json", None)
    replies = json.loads((tmp_path / "out.json").read_text())["replies"]
    assert [(reply["asked"], reply["right"]) for reply in replies] == [
        ("hello station.", True),
        ("hello station.", False),
    ]


def test_a_server_that_fails_every_reply_gets_no_score(data):
    with scripted_server() as server, pytest.raises(MindpaceError, match="every reply failed"):
        server.model.reply = lambda asked: 1 / 0
        bench_listening(data, f"http://{server.url}", None, None, None)
