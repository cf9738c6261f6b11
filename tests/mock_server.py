"""A small Realtime server with known faults, on a real socket."""

import asyncio
import base64
import itertools
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from mindpace.audio.formats import WireFormat


def tone(seconds, rate=24_000):
    return (0.3 * np.cos(2 * np.pi * 600 * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def silence(seconds, rate=24_000):
    return np.zeros(round(seconds * rate), np.float32)


@dataclass
class Reply:
    """What the server does with one turn. Each step is ("wait" | "silence" | "tone", seconds), or an event."""

    steps: tuple = (("tone", 0.1),)
    heard: str = "hello there"
    text: str = "Hi."
    status: str = "completed"
    timing: dict | None = None


DROP = ("drop", 0)


@dataclass
class MockServer:
    """Gives its `replies` in order, across calls, and then plain ones. A turn ends after `pause` seconds of silence."""

    replies: list = field(default_factory=list)
    typed: list = field(default_factory=list)  # The replies to typed turns.
    pause: float = 0.1
    threshold: float = 0.05  # The peak that counts as speech.
    formats: dict | None = field(
        default_factory=lambda: {side: {"type": "audio/pcm", "rate": 24_000} for side in ("input", "output")}
    )
    api_key: str | None = None
    busy_calls: tuple = ()
    takes_commits: bool = True
    received: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    url: str = ""

    def got(self, kind):
        return [event for event in self.received if event["type"] == kind]

    def audio(self):
        return b"".join(base64.b64decode(event["audio"]) for event in self.got("input_audio_buffer.append"))

    def check_key(self, connection, request):
        self.requests.append(request)
        if self.api_key and request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return connection.respond(401, "wrong key")
        return None

    async def handle(self, socket):
        with suppress(ConnectionClosed):
            if len(self.requests) in self.busy_calls:
                await socket.send(json.dumps({"type": "error", "error": {"type": "busy", "message": "line busy"}}))
            else:
                await MockCall(self, socket).run()


class MockCall:
    def __init__(self, server, socket):
        self.server, self.socket = server, socket
        self.formats = dict(server.formats or {})
        self.manual = False
        self.quiet = None
        self.reply = Reply()
        self.responding = None
        self.ids = itertools.count(1)

    def wire(self, side):
        return WireFormat(self.formats[side]["type"], self.formats[side].get("rate", 8_000))

    async def send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def send_session(self, kind):
        await self.send(
            kind, session={"audio": {side: {"format": self.formats.get(side)} for side in ("input", "output")}}
        )

    async def run(self):
        await self.send_session("session.created")
        try:
            async for message in self.socket:
                self.server.received.append(event := json.loads(message))
                await self.handle(event)
        finally:
            await self.cancel()

    async def handle(self, event):
        match event["type"]:
            case "session.update":
                audio = event["session"].get("audio", {})
                self.formats |= {side: wanted["format"] for side, wanted in audio.items() if "format" in wanted}
                self.manual |= audio.get("input", {}).get("turn_detection", "unchanged") is None
                await self.send_session("session.updated")
            case "input_audio_buffer.append" if not self.manual:
                await self.detect_turns(self.wire("input").decode(base64.b64decode(event["audio"])))
            case "input_audio_buffer.commit" if self.server.takes_commits:
                await self.commit()
            case "conversation.item.create" if self.server.typed:
                self.reply = self.server.typed.pop(0)
            case "response.create":
                self.responding = asyncio.create_task(self.respond())
            case "response.cancel":
                await self.cancel()

    async def detect_turns(self, samples):
        if np.abs(samples).max() > self.server.threshold:
            if self.quiet is None:
                await self.send("input_audio_buffer.speech_started")
                await self.cancel()
            self.quiet = 0
        elif self.quiet is not None:
            self.quiet += len(samples)
            if self.quiet >= self.server.pause * self.wire("input").rate:
                self.quiet = None
                await self.commit()
                self.responding = asyncio.create_task(self.respond())

    async def commit(self):
        self.reply = self.server.replies.pop(0) if self.server.replies else Reply()
        item_id = f"user_{next(self.ids)}"
        await self.send("input_audio_buffer.committed", item_id=item_id)
        await self.send(
            "conversation.item.input_audio_transcription.completed", item_id=item_id, transcript=self.reply.heard
        )

    async def cancel(self):
        if self.responding:
            self.responding.cancel()
            await asyncio.gather(self.responding, return_exceptions=True)

    async def respond(self):
        reply, number = self.reply, next(self.ids)
        ids = {"response_id": f"response_{number}", "item_id": f"reply_{number}"}
        status = "cancelled"
        try:
            await self.send("response.created", response={"id": ids["response_id"]})
            await self.send("response.output_audio_transcript.delta", delta=reply.text, **ids)
            for step in reply.steps:
                await self.perform(step, ids)
            status = reply.status
        finally:
            extras = {"mindpace": reply.timing} if reply.timing else {}
            await self.send("response.done", response={"id": ids["response_id"], "status": status}, **extras)

    async def perform(self, step, ids):
        match step:
            case "wait", seconds:
                await asyncio.sleep(seconds)
            case "drop", _:
                await self.socket.close(1011, "out of order")
            case "tone" | "silence" as kind, seconds:
                wire = self.wire("output")
                audio = wire.encode((tone if kind == "tone" else silence)(seconds, wire.rate))
                await self.send("response.output_audio.delta", delta=base64.b64encode(audio).decode(), **ids)
            case event:
                await self.socket.send(json.dumps(event))


@contextmanager
def mock_server(*replies, **options):
    """Serve on a thread, so that blocking commands can be tested too."""
    server = MockServer(list(replies), **options)
    loop = asyncio.new_event_loop()

    async def start():
        return await serve(server.handle, "127.0.0.1", 0, process_request=server.check_key)

    async def stop():
        listener.close()
        await listener.wait_closed()

    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    listener = asyncio.run_coroutine_threadsafe(start(), loop).result()
    server.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
