"""Calls whose replies come from a language model on another server."""

import asyncio
from contextlib import closing
from functools import partial

import pytest

from mindpace.formulation.remote import RemoteServer
from mindpace.runtime.brains import Brains
from tests import scripted
from tests.formulation.mock_llm import HANG, Refusal, delta, mock_llm, says
from tests.line import dial, said


@pytest.fixture
def mock():
    with mock_llm() as server:
        yield server


@pytest.fixture
def url(mock, monkeypatch, request):
    """Its parameter is the time-out."""
    with closing(RemoteServer(mock.url, timeout=getattr(request, "param", 300))) as server:
        monkeypatch.setattr(scripted, "Brains", partial(Brains, server=server))
        with scripted.scripted_server(think="full") as running:
            yield running.url


@pytest.mark.parametrize(
    ("url", "script", "code", "cause"),
    [
        (300, Refusal(503, {"error": {"message": "Loading model"}}), "model_error", "HTTP 503: Loading model"),
        (300, [delta(content="Half"), {"error": {"message": "engine died"}}], "model_error", "engine died"),
        (2, [HANG], "model_timeout", "nothing new for 2 s"),
    ],
    indirect=["url"],
)
async def test_a_fault_fails_that_response_and_the_next_is_spoken(mock, url, script, code, cause):
    mock.scripts += [script, says(delta(reasoning="Easy."), "Hello", " there.")]
    async with dial(url) as line:
        response = await line.ask("Hi.")
        error = response["status_details"]["error"]
        assert (response["status"], error["code"]) == ("failed", code)
        assert cause in error["message"]
        assert said(await line.ask("Hi again.")) == "Hello there."
        assert len(line.audio())


async def test_a_waiting_call_holds_up_no_other_and_cancelling_aborts_its_stream(mock, url):
    mock.scripts += [[delta(content="Once"), HANG], says("Hello.")]
    async with dial(url) as waiting, dial(url) as other:
        await waiting.start("A story, please.", output_modalities=["text"])
        await waiting.until("response.output_text.delta")
        assert said(await other.write("Hi.")) == "Hello."
        await waiting.send("response.cancel")
        assert (await waiting.response())["status"] == "cancelled"
        assert await asyncio.to_thread(mock.left.acquire, timeout=30)
