import json

import pytest

from mindpace.audio.files import write_audio
from mindpace.benchmarks.memory import bench_memory
from mindpace.errors import MindpaceError


@pytest.mark.models
def test_reports_the_servers_footprint_after_each_stage(say, tmp_path):
    write_audio(tmp_path / "question.wav", say("What is a fjord?"), 24_000)
    bench_memory(calls=1, silence_minutes=1, audio=tmp_path, json_path=tmp_path / "memory.json")
    warm, calls, silent, gone = json.loads((tmp_path / "memory.json").read_text())["after"].values()
    assert warm["resident_mb"] > 300, "it is the process that holds the models"
    assert warm["threads"] == calls["threads"] == gone["threads"]
    assert warm["open_files"] == calls["open_files"] == silent["open_files"] - 1 == gone["open_files"]


def test_a_negative_count_is_refused():
    with pytest.raises(MindpaceError, match="--calls must"):
        bench_memory(calls=-1)
