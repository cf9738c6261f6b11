"""Whatever a client does, in whatever order, responses stay well formed and the call stays usable."""

import asyncio
import json
import random

import pytest

from tests.line import SERVER_EVENT, said
from tests.scripted import tones

SOUNDS = ["stop", "yeah", "(cough)", "where is the", "hello 0.1", "0.06", "0.3", "2"]
DETECTIONS = [None, {"type": "server_vad"}, {"type": "semantic_vad", "interrupt_response": False}]
LAST = "conversation.item.deleted"


async def act(line, chance):
    item_ids = [event["item"]["id"] for event in line.of("conversation.item.added")] or ["none"]
    match chance.randrange(12):
        case 0:
            await line.start("count", output_modalities=[chance.choice(["audio", "text"])])
        case 1:
            await line.send(chance.choice(["response.create", "response.cancel"]))
        case 2:
            await line.send(chance.choice(["input_audio_buffer.commit", "input_audio_buffer.clear"]))
        case 3:
            kind = chance.choice(["conversation.item.truncate", "conversation.item.delete"])
            await line.send(kind, item_id=item_ids[-1], content_index=0, audio_end_ms=chance.randrange(900))
        case 4:
            audio = {"input": {"turn_detection": chance.choice(DETECTIONS)}}
            await line.send("session.update", session={"type": "realtime", "audio": audio})
        case 5 | 6:
            await asyncio.sleep(chance.uniform(0, 0.06))
        case _:
            await line.speak(tones(chance.choice(SOUNDS)))


async def read_to_the_marker(line):
    async for frame in line.socket:
        event = json.loads(frame)
        SERVER_EVENT.validate_python(event, strict=True)
        line.events.append(event)
        if event["type"] == LAST and event["item_id"] == "marker":
            return


@pytest.mark.parametrize("seed", range(8))
async def test_a_random_call(server, line, seed):
    server.model.reply = "one two three four."
    chance, reading = random.Random(seed), asyncio.create_task(read_to_the_marker(line))
    for _ in range(80):
        await act(line, chance)
    await line.send("input_audio_buffer.clear")
    for _ in range(2):  # The first may start a response that was waiting for it.
        await line.send("response.cancel")
    await line.add("marker", item_id="marker")
    await line.send("conversation.item.delete", item_id="marker")
    await asyncio.wait_for(reading, 30)

    active = None
    for event in line.events:
        if event["type"] == "response.created":
            assert active is None
            active = event["response"]["id"]
        elif event["type"] == "response.done":
            assert event["response"]["id"] == active
            assert event["response"]["status"] != "failed"
            active = None
        elif "response_id" in event:
            assert event["response_id"] == active
    assert active is None
    assert line.of("response.done")
    assert len(line.of("input_audio_buffer.speech_started")) == len(line.of("input_audio_buffer.speech_stopped"))
    assert said(await line.write("still there?")) == "one two three four."
