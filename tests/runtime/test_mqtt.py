"""Turn records on their way to a real Mosquitto."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import traceback
from itertools import pairwise
from pathlib import Path

import pytest

from mindpace.core.record import TurnRecord
from mindpace.errors import MindpaceError
from mindpace.runtime import mqtt
from mindpace.runtime.config import load_config
from mindpace.runtime.mqtt import Broker, Publisher
from mindpace.runtime.telemetry import recorder
from tests.line import dial
from tests.mosquitto import LARGEST_PACKET, PASSWORD, PATIENCE, USER, eventually, running_mosquitto
from tests.scripted import scripted_server, tones


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "CLOSE_SECONDS", PATIENCE)  # A busy machine must not cut a flush short.
    with running_mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def silent_port():
    """It accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def payloads(messages):
    """Without the repeats that a lost acknowledgement causes."""
    return list(dict.fromkeys(message.payload.decode() for message in messages))


@pytest.mark.parametrize("words", [False, True])
async def test_records_go_over_tls_beside_the_log_with_words_only_on_request(broker, tmp_path, monkeypatch, words):
    monkeypatch.setenv("MINDPACE_MQTT_USER", USER)
    monkeypatch.setenv("MINDPACE_MQTT_PASSWORD", PASSWORD)
    url, path = f"mqtts://127.0.0.1:{broker.tls_port}", tmp_path / "turns.jsonl"
    config = load_config(mqtt=url, mqtt_ca=broker.ca, mqtt_words=words or None, turn_log=path, log_words=True)
    with broker.watch() as messages:
        with recorder(config) as record, scripted_server(record=record) as server:
            async with dial(server.url) as line:
                await line.speak(tones("penguins 2"))
                await line.response()
                await line.write("trains/#")
        eventually(lambda: len(messages) == 2)
    private = set() if words else {"transcript", "reply", "calls"}
    logged = [json.loads(text) for text in path.read_text().splitlines()]
    assert [record["transcript"] for record in logged] == ["penguins.", "trains/#"]
    assert [json.loads(message.payload) for message in messages] == [
        {name: value for name, value in record.items() if name not in private} for record in logged
    ]
    assert {message.topic for message in messages} == {"mindpace/turns"}
    assert PASSWORD not in repr(config)


async def test_a_call_goes_on_through_a_restart_of_the_broker_and_no_record_is_lost(broker, caplog):
    config = load_config(mqtt=f"{broker.url}/shop/till-1")
    with broker.watch() as messages, recorder(config) as record, scripted_server(record=record) as server:
        async with dial(server.url) as line:
            responses = [await line.ask("hello")]
            eventually(lambda: messages)
            await line.start("trains")
            await line.until("response.output_audio.delta")
            broker.stop()
            responses += [await line.response(), await line.ask("penguins")]
            eventually(lambda: "no connection" in caplog.text)
            broker.start()
            responses.append(await line.ask("station"))
        eventually(lambda: len(payloads(messages)) == 4)
    records = [TurnRecord.model_validate_json(payload) for payload in payloads(messages)]
    assert [(record.response_id, record.status) for record in records] == [(r["id"], "completed") for r in responses]
    assert {message.topic for message in messages} == {"shop/till-1"}
    assert f"connected to mqtt://127.0.0.1:{broker.port}/shop/till-1" in caplog.text
    assert "s3cret" not in caplog.text


async def test_a_frozen_broker_holds_up_no_call(broker, monkeypatch):
    monkeypatch.setattr(mqtt, "ANSWER_SECONDS", 3600)  # So whatever waited for the broker would never end.
    config = load_config(mqtt=broker.url)
    with broker.watch() as messages, recorder(config) as record, scripted_server(record=record) as server:
        async with dial(server.url) as line:
            await line.write("hello")
            eventually(lambda: messages)
            broker.process.send_signal(signal.SIGSTOP)
            assert [(await line.write(text))["status"] for text in ("trains", "penguins")] == ["completed"] * 2
        assert len(messages) == 1
        broker.process.send_signal(signal.SIGCONT)
        eventually(lambda: len(messages) == 3)


def test_a_broker_that_never_answers_holds_up_neither_start_nor_exit(silent_port):
    script = f"""
import socket, threading
from mindpace.runtime import mqtt
connect, stuck = socket.create_connection, threading.Event()
def hang(*args, **options):
    connect(*args, **options)
    stuck.set()
    threading.Event().wait()
socket.create_connection, mqtt.CLOSE_SECONDS = hang, 0.1
with mqtt.Publisher(mqtt.Broker.at("mqtt://127.0.0.1:{silent_port.getsockname()[1]}")) as publisher:
    publisher.publish("one")
    stuck.wait()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr.endswith("1 in all\n")) == (0, True), result.stderr


def test_an_unanswered_connection_is_closed_and_tried_again(silent_port, monkeypatch):
    monkeypatch.setattr(mqtt, "ANSWER_SECONDS", 0.1)
    with Publisher(Broker("127.0.0.1", silent_port.getsockname()[1])) as publisher:
        for _ in range(2):
            with silent_port.accept()[0] as connection:
                connection.settimeout(PATIENCE)
                while connection.recv(1000):
                    pass
        assert publisher.problem == "Operation timed out"


def test_the_pauses_double_up_to_a_limit_and_an_outage_is_reported_once(broker, monkeypatch, caplog):
    broker.stop()
    publisher, pauses = Publisher(Broker.at(broker.url)), []
    monkeypatch.setattr(publisher._closing, "wait", pauses.append)
    with publisher:
        eventually(lambda: len(pauses) >= 12)
    assert all(earlier <= later for earlier, later in pairwise(pauses[:7]))
    assert pauses[0] <= 0.25 and min(pauses[7:]) >= 15 and max(pauses) <= 30
    assert caplog.text.count("Connection refused") == 1


def test_a_full_queue_drops_the_oldest_and_closing_flushes_the_rest(broker, caplog):
    with broker.watch() as messages:
        publisher = Publisher(Broker.at(broker.url), capacity=3)
        for number in range(8):
            publisher.publish(str(number))
        with publisher:
            pass
        eventually(lambda: len(messages) == 3)
    assert (payloads(messages), publisher.dropped) == (["5", "6", "7"], 5)
    assert "5 in all" in caplog.text


def test_a_message_that_the_broker_will_not_take_does_not_block_the_next(broker, monkeypatch):
    monkeypatch.setattr(mqtt, "FIRST_PAUSE_SECONDS", 0.01)
    with broker.watch() as messages, Publisher(Broker.at(broker.url)) as publisher:
        publisher.publish("x" * LARGEST_PACKET)
        publisher.publish("next")
        eventually(lambda: messages)
    assert (payloads(messages), publisher.sent, publisher.dropped) == (["next"], 1, 1)


@pytest.mark.parametrize(
    ("certified", "trusted", "password", "problem"),
    [
        ("127.0.0.1", True, "s3cret-guess", "Not authorized"),
        ("127.0.0.1", False, PASSWORD, "certificate verify failed"),
        ("broker.invalid", True, PASSWORD, "IP address mismatch"),
    ],
)
def test_nothing_is_sent_unless_each_side_trusts_the_other(tmp_path, caplog, certified, trusted, password, problem):
    caplog.set_level("DEBUG")
    with running_mosquitto(tmp_path, certified) as broker:
        address = Broker.at(f"mqtts://127.0.0.1:{broker.tls_port}", USER, password, broker.ca if trusted else None)
        with Publisher(address) as publisher:
            publisher.publish("one")
            eventually(lambda: publisher.problem)
    assert (publisher.sent, publisher.dropped) == (0, 1)
    assert problem in caplog.text
    assert "s3cret" not in caplog.text + repr(address) and USER not in caplog.text + repr(address)


def test_a_url_is_read():
    assert Broker.at("mqtt://Hub", "ann", "pw") == Broker("hub", 1883, "mindpace/turns", None, "ann", "pw")
    assert Broker.at("mqtt://bob:a%40b@hub:9/a/b/", "ann", "pw") == Broker("hub", 9, "a/b", None, "bob", "a@b")
    assert str(Broker.at("mqtts://bob:pw@[::1]")) == "mqtts://[::1]:8883/mindpace/turns"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "must start with"),
        ("ann:s3cret@hub:1883", "must start with"),
        ("http://ann:s3cret@hub", "must start with"),
        ("mqtt://ann:s3cret@", "host or port"),
        ("mqtt://ann:s3cret@a..b", "host or port"),
        ("mqtt://ann:s3cret@a b", "host or port"),
        ("mqtt://ann:s3cret@[::1", "host or port"),
        ("mqtt://ann:s3cret@hub:0", "host or port"),
        ("mqtt://ann:s3cret@hub:70000", "host or port"),
        ("mqtt://ann:s3cret/x@hub", "host or port"),
        ("mqtt://ann:12/s3cret@hub", "a topic is"),
        ("mqtt://ann:s3cret@hub/a/#", "a topic is"),
        ("mqtt://ann:s3cret@hub/a/+", "a topic is"),
        ("mqtt://ann:s3cret@hub/$SYS", "a topic is"),
        ("mqtt://hub?password=s3cret", "a topic is"),
        ("mqtt://:s3cret@hub", "needs a user"),
    ],
)
def test_a_bad_url_is_refused_without_being_shown(url, cause):
    with pytest.raises(MindpaceError, match=cause) as refusal:
        Broker.at(url)
    assert "s3cret" not in "".join(traceback.format_exception(refusal.value))


def test_a_bad_ca_file_is_refused(tmp_path):
    (tmp_path / "text.pem").write_text("no certificate")
    for url, name, cause in [
        ("mqtts://hub", "missing.pem", "cannot read"),
        ("mqtts://hub", "text.pem", "holds no certificate"),
        ("mqtt://hub", "text.pem", "not encrypted"),
    ]:
        with pytest.raises(MindpaceError, match=cause):
            Broker.at(url, ca=tmp_path / name)


def test_serve_refuses_a_bad_url_before_it_loads_a_model():
    command = [sys.executable, "-m", "mindpace", "serve", "--port", "0", "--model", "/none", "--mqtt", "a:s3cret@hub"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "bad MQTT URL" in result.stderr and "s3cret" not in result.stderr


SCRIPTED_SERVE = """
from mindpace import cli
from mindpace.runtime import mqtt, server
from tests import scripted as s
server.load_brains = lambda _: s.Brains(s.Loudness(), s.ToneRecogniser(), s.ScriptedModel(), s.ToneVoice())
mqtt.FIRST_PAUSE_SECONDS = mqtt.CLOSE_SECONDS = 3600  # So that only the flush can deliver.
cli.main()
"""


async def test_serve_starts_without_its_broker_and_flushes_when_terminated(broker):
    command = ["-c", SCRIPTED_SERVE, "serve", "--port", "0", "--mqtt", broker.tls_url, "--mqtt-ca", broker.ca]
    with broker.watch() as messages:
        broker.stop()
        serve = await asyncio.create_subprocess_exec(
            sys.executable, *command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        try:
            assert b"no connection to mqtts://127.0.0.1" in await serve.stderr.readline()
            async with dial((await serve.stdout.readline()).decode().split()[-1]) as line:
                response = await line.write("hello")
            broker.start()
        finally:
            serve.terminate()
            await serve.communicate()
        eventually(lambda: messages)
    assert json.loads(messages[0].payload)["response_id"] == response["id"]
