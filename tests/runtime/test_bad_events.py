"""Generated bad events on one call, and a conversation on another."""

import asyncio
import copy
import json
import logging
import random
from collections import Counter

import numpy as np

from mindpace.core import protocol
from mindpace.errors import ProtocolError
from tests.line import SERVER_EVENT, dial, said
from tests.scripted import tones

REFUSED = 10_000
BATCH = 100

TEXT = {"type": "message", "id": "a", "role": "user", "content": [{"type": "input_text", "text": "hi"}]}
SOUND = {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": "AAAA"}]}
CALL = {"type": "function_call", "call_id": "c", "name": "bake", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c", "output": "done"}
TOOL = {"type": "function", "name": "bake", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}
DETECTION = {"type": "server_vad", "threshold": 0.5, "prefix_padding_ms": 300, "silence_duration_ms": 500}
AUDIO = {
    "input": {"format": {"type": "audio/pcm", "rate": 24_000}, "turn_detection": DETECTION, "transcription": {}},
    "output": {"format": {"type": "audio/pcmu"}, "voice": "bob", "speed": 1},
}
REPLY = {"instructions": "Hi.", "output_modalities": ["text"], "max_output_tokens": 5, "mindpace": {"think": "off"}}
GOOD_EVENTS = [
    {"type": "session.update", "session": {"type": "realtime", "audio": AUDIO}},
    {"type": "session.update", "session": {"type": "realtime", "tools": [TOOL], "tool_choice": "auto", **REPLY}},
    {"type": "input_audio_buffer.append", "event_id": "e", "audio": "AAAA"},
    {"type": "input_audio_buffer.commit"},
    {"type": "input_audio_buffer.clear"},
    *({"type": "conversation.item.create", "item": item} for item in (SOUND, CALL, RESULT)),
    {"type": "conversation.item.create", "item": TEXT, "previous_item_id": "root"},
    {"type": "conversation.item.retrieve", "item_id": "a"},
    {"type": "conversation.item.delete", "item_id": "a"},
    {"type": "conversation.item.truncate", "item_id": "a", "content_index": 0, "audio_end_ms": 5},
    {"type": "response.create", "response": {"metadata": {"a": "b"}, "audio": AUDIO, **REPLY}},
    {"type": "response.create", "response": {"input": [CALL, RESULT, SOUND, {"type": "item_reference", "id": "a"}]}},
    {"type": "response.cancel", "response_id": "r"},
]
ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 2**63, 10**400, 1e308, float("nan")),
    *("", " ", "\0", "\ud800", "🥖", "<|end|>", "{{ 1/0 }}", "%s\r\n", "x" * 600, "root", "none", "audio", "A==="),
    *([], {}, [None], [[[[]]]], {"type": None}, {"type": []}, {"$ref": "#"}, {"id": {}}, TEXT, TOOL),
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(chance):
    """A good event with values lost or swapped, and perhaps its text cut or garbled."""
    event = copy.deepcopy(chance.choice(GOOD_EVENTS))
    for _ in range(chance.randint(1, 2)):
        holder, key = chance.choice([*places(event)] or [({0: 0}, 0)])
        if chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    text = json.dumps(event)
    at = chance.randrange(len(text))
    garbled = [text[:at], text[:at] + chance.choice('"\\{}[],:\0é') + text[at + 1 :], text * 2, chance.randbytes(at)]
    return chance.choice(garbled) if chance.random() < 0.15 else text


def is_malformed(frame):
    try:
        protocol.parse(frame)
    except ProtocolError:
        return True
    return False


async def errors_for(line, frames):
    for frame in frames:
        await line.socket.send(frame)
    await line.send("marker", event_id="marker")
    errors = []
    while True:
        event = json.loads(await line.socket.recv())
        SERVER_EVENT.validate_python(event, strict=True)
        if event["type"] == "error" and event["error"]["event_id"] == "marker":
            return errors
        errors += [event["error"]] if event["type"] == "error" else []


async def spoken_turn(line):
    line.events.clear()
    await line.speak(tones("penguins 2"))
    response = await line.response()
    return line.transcripts(), response["status"], said(response), line.audio()


async def test_ten_thousand_bad_events_harm_neither_their_call_nor_another(server, caplog):
    chance, codes = random.Random(0), Counter()

    async def misbehave(line):
        while codes.total() < REFUSED:  # Those that are still valid are carried out, and vary the call's state.
            frames = [damaged(chance) for _ in range(BATCH)]
            errors = await asyncio.wait_for(errors_for(line, frames), 60)
            assert sum(map(is_malformed, frames)) <= len(errors) <= BATCH
            assert all(10 < len(error["message"]) < 700 for error in errors)
            codes.update(error["code"] for error in errors)

    server.model.reply = lambda asked: "Penguins swim." if asked == "penguins." else "No."
    async with dial(server.url) as good, dial(server.url) as bad:
        alone = await spoken_turn(good)
        assert alone[:3] == (["penguins."], "completed", "Penguins swim.")
        storm = asyncio.create_task(misbehave(bad))
        while not storm.done():
            np.testing.assert_equal(await spoken_turn(good), alone)
        await storm
        await errors_for(bad, ['{"type": "response.cancel"}'] * 2)
        plain = {"instructions": "", "tool_choice": "none", "max_output_tokens": "inf", "output_modalities": ["text"]}
        await bad.send("response.create", response={"input": [TEXT], **plain})
        assert said(await bad.response()) == "No."
    assert len(codes) >= 10
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == []
