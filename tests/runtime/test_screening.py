import asyncio
import json
import threading
from dataclasses import replace

import pytest

from mindpace.runtime.examination import FAKE, UNKNOWN
from tests import scripted
from tests.formulation.scripted_detector import scripted_detector
from tests.line import PATIENCE, dial
from tests.scripted import tones

TURN = tones("hello where is the station penguins trains 2")
EVENT = "mindpace.detection"


@pytest.fixture
def detector(monkeypatch):
    detector, brains = scripted_detector(), scripted.scripted_brains
    monkeypatch.setattr(scripted, "scripted_brains", lambda *given: replace(brains(*given), fake_detector=detector))
    return detector


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110  The server is on another thread.
            await asyncio.sleep(0.01)


async def read_until(line, kind):
    """`Line` refuses events that OpenAI's protocol lacks."""
    events = []
    async with asyncio.timeout(PATIENCE):
        while not events or events[-1]["type"] != kind:
            events.append(json.loads(await line.socket.recv()))
    return events


async def test_the_verdict_follows_the_first_sound_for_a_client_that_asks(detector, server, line):
    spoken_by_then = []
    detector.model.before = lambda _: spoken_by_then.append(bool(server.voice.said))
    await line.update(mindpace={"detection": True})
    await line.speak(TURN)
    *earlier, event = await read_until(line, EVENT)
    (committed,) = (each for each in earlier if each["type"] == "input_audio_buffer.committed")
    assert (event["item_id"], event["verdict"], event["reasoning"]) == (committed["item_id"], FAKE, "It is flat.")
    assert "response.output_audio.delta" in {each["type"] for each in earlier}
    assert set(spoken_by_then) == {True}


async def test_records_keep_their_order_and_others_get_no_event(detector, server, line):
    await line.speak(TURN)
    await line.response()
    await line.write("trains")
    await until(lambda: len(server.records) == 2)
    await line.settle()
    spoken, typed = server.records
    assert (spoken.turn, spoken.detection.verdict, spoken.detection.cues) == (1, FAKE, ("low_style_variation",))
    assert typed.detection is None
    assert "flat" not in spoken.model_dump_json()


async def test_a_failing_detector_leaves_the_call_alone(detector, server, line):
    detector.model.before = lambda _: 1 / 0
    await line.speak(TURN)
    assert (await line.response())["status"] == "completed"
    await until(lambda: server.records)
    assert (server.records[0].detection.verdict, server.records[0].detection.score) == (UNKNOWN, None)


async def test_hanging_up_loses_no_record(detector, server):
    begun, released = threading.Event(), threading.Event()
    detector.model.before = lambda _: (begun.set(), released.wait(PATIENCE))
    async with dial(server.url) as line:
        await line.speak(TURN)
        await until(begun.is_set)
    await until(lambda: server.records)
    released.set()
    assert server.records[0].detection is None
