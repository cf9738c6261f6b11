"""`mindpace serve` in a process of its own, with real signals."""

import asyncio
import signal

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from mindpace.clients.realtime import CallFailed, connect
from tests.line import PATIENCE, dial, said
from tests.scripted import scripted_process


async def test_a_call_goes_on_after_sigterm_while_new_ones_are_sent_away(tmp_path):
    with scripted_process("--turn-log", tmp_path / "turns.jsonl", MINDPACE_DRAIN_SECONDS="600") as (server, url):
        async with dial(url) as line, httpx.AsyncClient(trust_env=False) as client:
            await line.start("hello")
            await line.hear(0.05)
            server.send_signal(signal.SIGTERM)
            assert said(await line.response()) == "Fine, thanks."
            health = await client.get(f"{url}/health")
            assert (health.status_code, health.json()["status"]) == (503, "draining")
            with pytest.raises(CallFailed, match="HTTP 503; try again in 1 s"):
                async with connect(url):
                    pass
            assert said(await line.ask("still there?")) == "Fine, thanks."
        assert await asyncio.to_thread(server.wait, PATIENCE) == 0
    assert len((tmp_path / "turns.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("seconds", "signals", "status"),
    [("0.2", [signal.SIGTERM], 0), ("600", [signal.SIGTERM] * 2, 143), ("600", [signal.SIGINT], 130)],
    ids=["deadline", "second signal", "ctrl-c"],
)
async def test_a_call_that_stays_is_told_that_the_service_restarts(seconds, signals, status):
    with scripted_process(MINDPACE_DRAIN_SECONDS=seconds) as (server, url):
        async with dial(url) as line:
            with pytest.raises(ConnectionClosed) as closed:
                for number in signals:
                    server.send_signal(number)
                    await line.settle()  # Two signals at once would count as one.
                await line.until("never")
        assert closed.value.rcvd.code == 1012
        assert await asyncio.to_thread(server.wait, PATIENCE) == status
