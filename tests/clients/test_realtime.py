import subprocess
import sys

import numpy as np
import pytest

from mindpace.audio.formats import WireFormat
from mindpace.clients.events import CallerTranscript, ReplyAudio, ReplyDone, ReplyStarted, ReplyText, Timing
from mindpace.clients.realtime import CallFailed, connect, realtime_url
from mindpace.errors import MindpaceError
from tests.mock_server import DROP, Reply, mock_server, tone


async def until_done(call):
    events = []
    async for event in call:
        events.append(event)
        if isinstance(event, ReplyDone):
            break
    return events


async def ask(call, samples):
    await call.configure(manual_turns=True)
    await call.send_audio(samples)
    await call.commit()
    await call.create_response()


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ("http://localhost:8000", "ws://localhost:8000/v1/realtime"),
        ("HTTPS://example.test/v1/", "wss://example.test/v1/realtime"),
        ("ws://[::1]:1/v1/realtime", "ws://[::1]:1/v1/realtime"),
        ("wss://example.test/voice?model=m", "wss://example.test/voice/v1/realtime?model=m"),
    ],
)
def test_addresses(given, address):
    assert realtime_url(given) == address


@pytest.mark.parametrize("given", ["", "localhost:8000", "ftp://host", "http://", "http://host:port", "http://[::1"])
def test_wrong_addresses(given):
    with pytest.raises(MindpaceError, match="not a server address"):
        realtime_url(given)


async def test_a_spoken_turn_gives_typed_events():
    with mock_server(Reply(timing={"first_packet_ms": 212, "stages_ms": {"detect": 80}, "other": 1})) as server:
        async with connect(server.url) as call:
            await ask(call, tone(2.5))
            events = await until_done(call)
    assert server.audio() == WireFormat().encode(tone(2.5))
    assert "Sec-WebSocket-Extensions" not in server.requests[0].headers
    _, heard, started, text, audio, done = events
    assert heard == CallerTranscript("user_1", "hello there")
    assert (started, text) == (ReplyStarted("response_2"), ReplyText("response_2", "Hi."))
    np.testing.assert_allclose(audio.samples, tone(0.1), atol=1e-4)
    assert done == ReplyDone("response_2", "completed", timing=Timing(212, {"detect": 80}))


async def test_uses_the_servers_formats():
    with mock_server(
        formats={"input": {"type": "audio/pcm", "rate": 16_000}, "output": {"type": "audio/pcmu"}}
    ) as server:
        async with connect(server.url) as call:
            assert (call.input_format.rate, call.output_format) == (16_000, WireFormat("audio/pcmu", 8_000))
            await ask(call, tone(0.1, 16_000))
            np.testing.assert_allclose((await until_done(call))[-2].samples, tone(0.1, 8_000), atol=0.02)


async def test_asks_for_a_format_when_the_server_names_none():
    with mock_server(formats=None) as server:
        async with connect(server.url) as call:
            assert call.session["audio"]["output"]["format"] == {"type": "audio/pcm", "rate": 24_000}


async def test_audio_after_a_truncate_is_not_for_playing():
    with mock_server(Reply((("tone", 0.1), ("tone", 0.1)))) as server:
        async with connect(server.url) as call:
            await ask(call, tone(0.1))
            while not isinstance(first := await anext(call), ReplyAudio):
                pass
            assert call.replying
            await call.truncate(first.item_id, 1_200)
            assert not any(isinstance(event, ReplyAudio) for event in await until_done(call))
            assert not call.replying
    assert server.got("conversation.item.truncate")[0]["audio_end_ms"] == 50


async def test_text_turn():
    with mock_server() as server:
        async with connect(server.url) as call:
            await call.send_text("Hello")
            await call.create_response(output_modalities=["text"])
            await until_done(call)
    assert server.got("conversation.item.create")[0]["item"]["content"] == [{"type": "input_text", "text": "Hello"}]
    assert server.got("response.create")[0]["response"] == {"output_modalities": ["text"]}


async def test_loopback_skips_the_proxy(monkeypatch):
    with mock_server(api_key="secret") as server, mock_server() as proxy:
        monkeypatch.setenv("ws_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        async with connect(server.url, "secret"):
            assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("replies", "options", "cause"),
    [
        ([], {"api_key": "secret"}, "HTTP 401; check the API key"),
        ([], {"busy_calls": (1,)}, "refused the session: line busy"),
        ([], {"formats": {"input": {"type": "audio/opus"}}}, "unknown format"),
        ([Reply((DROP,))], {}, "ended the call: .*out of order"),
        ([Reply(({"no": "type"},))], {}, "not a Realtime event"),
    ],
)
async def test_faults_name_their_cause(replies, options, cause):
    with mock_server(*replies, **options) as server, pytest.raises(CallFailed, match=cause):
        async with connect(server.url) as call:
            await ask(call, tone(0.1))
            await until_done(call)


async def test_a_stopped_server_cannot_be_reached():
    with mock_server() as server:
        pass
    with pytest.raises(CallFailed, match="cannot reach"):
        async with connect(server.url):
            pass


def test_clients_load_no_model_library():
    code = "import sys, mindpace.clients.file_talk, mindpace.clients.live_talk; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "onnxruntime", "sounddevice"} & set(modules)
