import codecs
import json

import pytest

from mindpace.errors import MindpaceError
from mindpace.runtime.mqtt import Broker, Publisher
from mindpace.training.latency.__main__ import report
from mindpace.training.latency.source import LatencySource
from mindpace.training.latency.tail import Tail
from mindpace.training.latency.window import LONGEST_RECORD, Window
from tests.mosquitto import PASSWORD, PATIENCE, USER, eventually, running_mosquitto
from tests.training.latency.records import TOKEN_MS, lines, records

(RECORD,) = records(1, seed=99)
FOREIGN = [b"hello", b"\xff\xfe", b"[]", b'{"temperature": 21}', b"[" * 10_000]


def changed(**fields):
    return json.dumps(RECORD | fields).encode()


def append(path, *pieces):
    with path.open("ab") as file:
        file.write(b"".join(pieces))


def counts(window):
    return window.taken, window.unsuited, window.malformed


def token_ms_is(source, expected):
    return lambda: source.model().costs.token == pytest.approx(expected, rel=0.2)


def test_what_cannot_be_used_is_counted_and_skipped():
    window, before = Window(), RECORD["before_sound"]
    old = {name: value for name, value in RECORD.items() if name not in ("before_sound", "think", "thought_tokens")}
    unsuited = [json.dumps(old).encode(), changed(source="request"), changed(first_packet_ms=None)]
    impossible = [
        changed(version=2),
        *(changed(first_packet_ms=value) for value in (float("nan"), float("inf"), -5, 0)),
        *(changed(stages_ms={"wait": value}) for value in (float("nan"), -5, 1e6)),
        *(changed(before_sound=before | {"thought_tokens": value}) for value in (-1, 10**400)),
        changed(before_sound=before | {"foreseen_tokens": 1000}),
        changed(reply="x" * LONGEST_RECORD),
    ]
    for data in [*FOREIGN, *unsuited, *impossible, changed(), changed(), changed(response_id="b", a_later_field=1)]:
        window.add(data)
    assert counts(window) == (2, len(unsuited), len(FOREIGN) + len(impossible))


def test_a_log_is_followed_through_odd_lines_and_rotation(tmp_path):
    path, window, good = tmp_path / "turns.jsonl", Window(), lines(9)
    tail = Tail(path, window.add)

    def after(*pieces):
        append(path, *pieces)
        tail.read()
        return counts(window)

    assert after(codecs.BOM_UTF8, good[0].replace(b"\n", b"\r\n"), b"\r\n", b"junk\n", good[1][:90]) == (1, 0, 1)
    assert after(good[1][90:], good[2].strip()) == (3, 0, 1)
    assert after(b"\n", b"x" * 3 * LONGEST_RECORD) == (3, 0, 2)
    assert after(b"x\n", good[3]) == (4, 0, 2)
    path.write_bytes(good[4])
    assert after() == (5, 0, 2)
    path.rename(tmp_path / "turns.1")
    assert after(*good[5:]) == (9, 0, 2)


def test_the_fit_follows_a_growing_log_and_outlives_it(tmp_path, caplog):
    path = tmp_path / "turns.jsonl"
    append(path, *lines(10), b"junk\n")
    with LatencySource(str(path), turns=100, refresh_seconds=0.02) as source:
        with pytest.raises(MindpaceError, match=r"turns.jsonl: .* has 10 \(records: 10 usable, 0 unsuited, 1 malf"):
            source.model()
        append(path, *lines(100, seed=1))
        source.model(PATIENCE)
        eventually(token_ms_is(source, TOKEN_MS))
        append(path, *lines(100, seed=2, token_ms=40))
        eventually(token_ms_is(source, 40))
        eventually(lambda: source.window.taken == 210)
        assert len(source.window.turns()) == 100
        path.unlink()
        eventually(lambda: "keeping the last cost model" in caplog.text)
        assert token_ms_is(source, 40)()


def test_the_fit_follows_a_topic_through_junk_and_a_restart(tmp_path, monkeypatch):
    with running_mosquitto(tmp_path) as broker:
        for name, value in {"USER": USER, "PASSWORD": PASSWORD, "CA": str(broker.ca)}.items():
            monkeypatch.setenv(f"MINDPACE_MQTT_{name}", value)
        source = LatencySource(f"mqtts://127.0.0.1:{broker.tls_port}/shop", turns=60, refresh_seconds=0.02)
        with source, Publisher(Broker.at(f"{broker.url}/shop")) as server:
            eventually(lambda: source.feed.connected)
            for data in [b"", *FOREIGN, *lines(60)]:
                server.publish(data.decode("latin-1"))
            source.model(PATIENCE)
            eventually(lambda: server.sent == 66 and source.window.taken == 60)
            eventually(token_ms_is(source, TOKEN_MS))
            broker.stop()
            eventually(lambda: source.feed.problem)
            assert token_ms_is(source, TOKEN_MS)()
            broker.start()
            eventually(lambda: source.feed.connected)
            for line in lines(60, seed=1, token_ms=40):
                server.publish(line.decode())
            eventually(lambda: source.window.taken == 120)
            eventually(token_ms_is(source, 40))
    assert counts(source.window) == (120, 0, 6)


def test_a_refused_login_is_named_without_its_password(tmp_path):
    with running_mosquitto(tmp_path) as broker, LatencySource(f"mqtt://ann:s3cret@127.0.0.1:{broker.port}") as source:
        eventually(lambda: source.feed.problem)
        with pytest.raises(MindpaceError, match="no connection: Not authorized") as refusal:
            source.model()
    assert "s3cret" not in f"{refusal.value} {source.name}"


@pytest.mark.parametrize(
    ("origin", "cause"),
    [
        ("none.jsonl", "No such file"),
        (".", "not a plain file"),
        ("mqt://a:s3cret@b", "URL"),
        ("mqtt:a:s3cret@b", "URL"),
    ],
)
def test_a_bad_origin_is_refused_at_once(origin, cause):
    with pytest.raises(MindpaceError, match=cause) as refusal, LatencySource(origin):
        pass
    assert "s3cret" not in str(refusal.value)


def test_the_report_counts_a_torn_last_line(tmp_path):
    append(path := tmp_path / "turns.jsonl", *lines(50), b'{"version": 1, "ti')
    text = report(path)
    assert "50 usable, 0 unsuited, 1 malformed" in text
    assert "held-out error over 50 turns: median " in text
