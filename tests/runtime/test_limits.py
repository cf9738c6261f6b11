"""Each stated limit holds, and a client within it loses nothing."""

import asyncio
import base64
import json
import resource
import socket
import struct
import sys
import time

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from mindpace.core.protocol import BURST_BYTES, MAX_BYTES_PER_SECOND, MAX_EVENT_BYTES, MAX_VALUES
from mindpace.runtime import connection, websocket
from mindpace.runtime.connection import Allowance
from tests.line import PATIENCE, dial, said
from tests.scripted import scrape, scripted_process, scripted_server, tones


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110 The server is in another thread.
            await asyncio.sleep(0.05)


def narrow_socket(url):
    """One whose buffer fills soon."""
    host, port = url.split(":")
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    narrow.connect((host, int(port)))
    return narrow


async def stop_reading(line, events):
    """Ask for so many events of 30 kB, and read none."""
    await line.add("x" * 30_000, item_id="long")
    await line.settle()
    line.socket.transport.pause_reading()
    for _ in range(events):
        await line.send("conversation.item.retrieve", item_id="long")


async def test_a_full_server_says_when_to_try_again_and_stays_healthy():
    with scripted_server(max_calls=1) as server:
        async with dial(server.url) as line, httpx.AsyncClient(trust_env=False) as client:
            with pytest.raises(InvalidStatus) as refused:
                async with dial(server.url):
                    pass
            health = await client.get(f"http://{server.url}/health")
            assert said(await line.write("still there?")) == "Fine, thanks."
        assert scrape(server.url)["mindpace_refusals_total too_many_calls"] == 1
    answer = refused.value.response
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
    assert json.loads(answer.body)["error"]["message"] == "The server is full. Try again in 5 s."
    assert (health.status_code, health.json()["status"]) == (200, "full")


def test_input_is_free_up_to_a_burst_which_no_rest_makes_larger():
    allowance = Allowance()
    for now in (0, 100_000):
        assert allowance.spend(BURST_BYTES, now) == now
        assert allowance.spend(3 * MAX_BYTES_PER_SECOND, now) == now + 3
        assert allowance.spend(MAX_BYTES_PER_SECOND, now + 3) == now + 4


async def test_a_file_sent_too_fast_is_slowed_and_heard_whole(monkeypatch, line):
    monkeypatch.setattr(connection, "BURST_BYTES", 0)
    monkeypatch.setattr(connection, "MAX_BYTES_PER_SECOND", 4 * 64_000)  # Four times real time.
    await line.detect(None)
    began = time.monotonic()
    await line.speak(tones("where is the station 2.2 hello 0.8"))
    await line.send("input_audio_buffer.commit")
    await line.until("conversation.item.input_audio_transcription.completed")
    assert time.monotonic() - began >= 1
    assert line.transcripts() == ["where is the station hello."]


async def test_an_idle_call_is_closed_but_not_during_a_reply_or_for_its_pings():
    with scripted_server(idle_seconds=1.5) as server:
        server.model.reply = "la " * 11 + "la."
        async with dial(server.url, ping_interval=0.1) as line:
            assert (await line.ask("sing"))["status"] == "completed"
            with pytest.raises(ConnectionClosed, match=r"1008.*idle for 1\.5 s"):
                await line.until("never")
        await eventually(lambda: scrape(server.url).get("mindpace_calls_ended_total idle") == 1)


@pytest.mark.parametrize("as_input", [False, True])
async def test_audio_in_items_is_limited_like_a_spoken_turn(line, as_input):
    await line.update(audio={"input": {"format": {"type": "audio/pcmu"}}})
    part = {"type": "input_audio", "audio": base64.b64encode(bytes(151 * 8000)).decode()}
    item = {"type": "message", "role": "user", "content": [part]}
    if as_input:
        await line.send("response.create", response={"input": [item, item]})
    else:
        await line.send("conversation.item.create", item=item | {"content": [part, part]})
    assert "the limit is 300 s" in (await line.until("error"))["error"]["message"]
    assert line.kinds() == ["session.created", "session.updated", "error"]


async def test_a_client_that_stops_reading_loses_its_call_and_its_socket(server, line, monkeypatch):
    def is_held():
        return any(each.raddr == address for each in psutil.Process().net_connections())

    monkeypatch.setattr(websocket, "LINGER_SECONDS", 0.1)
    async with dial(server.url, sock=narrow_socket(server.url), close_timeout=0) as slow:
        address = slow.socket.local_address
        assert is_held()
        await stop_reading(slow, 700)
        await eventually(lambda: not is_held())
    figures = scrape(server.url)
    assert (figures["mindpace_calls_ended_total slow_reader"], figures["mindpace_calls"]) == (1, 1)
    assert said(await line.write("still there?")) == "Fine, thanks."


async def test_a_client_that_lags_gets_every_event_and_its_latest_pong(server):
    async with dial(server.url, sock=narrow_socket(server.url)) as slow:
        await stop_reading(slow, 250)
        await slow.start("hello", output_modalities=["text"], input=[])
        await eventually(lambda: server.records)
        pong = await slow.socket.ping()
        await slow.send("response.create", response={"output_modalities": ["text"], "input": []})
        await eventually(lambda: len(server.records) == 2)
        slow.socket.transport.resume_reading()
        await slow.response()
        await slow.response()
        await asyncio.wait_for(pong, PATIENCE)
    assert len(slow.of("conversation.item.retrieved")) == 250


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory of another process")
async def test_oversized_input_is_refused_under_a_memory_cap():
    with scripted_process() as (server, url):
        async with dial(url) as good, dial(url) as bad:
            await good.ask("warm up")
            await asyncio.gather(
                *(line.update(tools=[{"name": "warm_up"}], tool_choice="none") for line in (good, bad))
            )
            cap = psutil.Process(server.pid).memory_info().vms + 256 * 2**20
            resource.prlimit(server.pid, resource.RLIMIT_AS, (cap, cap))

            many = MAX_EVENT_BYTES // 4  # Parsed, each of these would take more than the cap.
            for frame in ("x" * (MAX_EVENT_BYTES + 1), "[" + "{}," * many + "0]", "[" * MAX_VALUES * 100):
                await bad.socket.send(frame)
                assert (await bad.until("error"))["error"]["code"] == "event_too_large"

            # Only the heads of a terabyte are sent, so the refusals cannot have waited for the rest.
            bad.socket.transport.write(struct.pack("!BBQI", 0x81, 0xFF, 2**40, 0))
            with pytest.raises(ConnectionClosed, match="1009"):
                await bad.until("never")
            reader, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
            writer.write(b"POST /v1/realtime/client_secrets HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % 2**40)
            assert b" 413 " in await asyncio.wait_for(reader.readline(), PATIENCE)
            writer.close()

            assert said(await good.ask("still there?")) == "Fine, thanks."
