import os
import socket
import subprocess
import sys

import pytest


def mindpace(*arguments):
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    return subprocess.run(
        [sys.executable, "-m", "mindpace", *arguments], capture_output=True, text=True, env=environment
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--port", "0", "--model", "nobody/nothing"], "nobody/nothing"),
        (["serve", "--port", "0", "--model", "./no/such/folder"], "./no/such/folder"),
        (["serve", "--port", "0", "--turn-log", "."], "cannot write"),
        (["serve", "--host", "0.0.0.0"], "--api-key"),
        (["serve", "--config", "missing.toml"], "missing.toml"),
        (["talk", "--in", "missing.wav", "--out", "answer.wav"], "missing.wav"),
        (["talk", "--in", "question.wav"], "--out"),
        (["say", " ", "--out", "said.wav"], "empty"),
        (["train", "parrot", "--out", "parrot"], "no recipe 'parrot'"),
        (["bench", "latency", "--audio", "missing"], "missing"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(arguments, cause):
    result = mindpace(*arguments)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert cause in message


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = mindpace("serve", "--port", str(port))
    assert (result.returncode, result.stderr) == (
        1,
        f"mindpace: cannot listen on 127.0.0.1 port {port}: Address already in use\n",
    )


def test_the_libraries_telemetry_is_off_before_they_load():
    switches = "os.environ['ORT_DISABLE_TELEMETRY'], os.environ['HF_HUB_DISABLE_TELEMETRY']"
    check = f"import mindpace, os, sys; print({switches}, 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], env={}, text=True).split() == ["1", "1", "False"]
