"""A bare Realtime client that checks every server event against the `openai` package's types."""

import asyncio
import base64
import json
import time
from contextlib import asynccontextmanager

import numpy as np
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.asyncio.client import connect

from mindpace.audio.formats import WireFormat

SERVER_EVENT = TypeAdapter(RealtimeServerEvent)
PCM = WireFormat()
PATIENCE = 30
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"
THOUGHT = "mindpace.thought.delta"


class Line:
    def __init__(self, socket):
        self.socket = socket
        self.events = []
        self.reads_thoughts = False

    async def send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def until(self, kind):
        """The next event of this type. Those before it stay in `events`."""
        async with asyncio.timeout(PATIENCE):
            while True:
                event = json.loads(await self.socket.recv())
                if not (self.reads_thoughts and event["type"] == THOUGHT):
                    SERVER_EVENT.validate_python(event, strict=True)
                self.events.append(event | {"arrived": time.monotonic()})
                if event["type"] == kind:
                    return event
                assert event["type"] != "error", event

    async def settle(self):
        """Read until the server has dealt with everything sent so far."""
        await self.update()

    async def update(self, **session):
        await self.send("session.update", session={"type": "realtime", **session})
        return (await self.until("session.updated"))["session"]

    async def detect(self, turn_detection):
        return await self.update(audio={"input": {"turn_detection": turn_detection}})

    async def append(self, data):
        await self.send("input_audio_buffer.append", audio=base64.b64encode(data).decode())

    async def speak(self, samples, wire=PCM, live=False):
        """In 20 ms chunks: as fast as they go, or each once it has been spoken."""
        began, step = time.monotonic(), wire.rate // 50
        for start in range(0, len(samples), step):
            if live:
                await asyncio.sleep(began + (start + step) / wire.rate - time.monotonic())
            await self.append(wire.encode(samples[start : start + step]))

    async def add(self, text, role="user", item_id=None, **fields):
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
        item = {"type": "message", "role": role, "content": content, **({"id": item_id} if item_id else {})}
        await self.send("conversation.item.create", item=item, **fields)

    async def answer(self, call_id, output):
        item = {"type": "function_call_output", "call_id": call_id, "output": output}
        await self.send("conversation.item.create", item=item)

    async def start(self, text, **response):
        await self.add(text)
        await self.send("response.create", response=response)

    async def ask(self, text, **response):
        await self.start(text, **response)
        return await self.response()

    async def write(self, text, **response):
        return await self.ask(text, output_modalities=["text"], **response)

    async def response(self):
        return (await self.until("response.done"))["response"]

    async def hear(self, seconds):
        """Read until this much reply audio has come."""
        while len(self.audio()) < seconds * PCM.rate:
            await self.until("response.output_audio.delta")

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def kinds(self):
        return [event["type"] for event in self.events]

    def audio(self, wire=PCM):
        data = b"".join(base64.b64decode(event["delta"]) for event in self.of("response.output_audio.delta"))
        return wire.decode(data) if data else np.zeros(0, np.float32)

    def transcripts(self):
        return [event["transcript"] for event in self.of(TRANSCRIBED)]


def said(response):
    (part,) = response["output"][0]["content"]
    return part.get("transcript", part.get("text"))


@asynccontextmanager
async def dial(address, **options):
    url = f"ws://{address.removeprefix('http://')}/v1/realtime?model=any"
    async with connect(url, proxy=None, max_size=None, max_queue=None, compression=None, **options) as socket:
        line = Line(socket)
        await line.until("session.created")
        yield line
