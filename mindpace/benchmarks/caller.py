"""A simulated person on a call: a microphone that runs in real time, and a loudspeaker. It judges nothing."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np

from mindpace.audio import Samples
from mindpace.benchmarks.room import Room
from mindpace.benchmarks.timeline import Timeline
from mindpace.clients.events import SpeechStarted
from mindpace.clients.realtime import Call

CHUNKS_PER_SECOND = 50


class Caller:
    """Streams what it is given to say, and silence otherwise. Once the call drops, waiting raises `CallFailed`."""

    def __init__(self, call: Call, push_to_talk: bool, room: Room | None) -> None:
        self.call = call
        self.timeline = Timeline()
        self.lag = 0.0  # The longest that a chunk has left late since `say` was last called.
        self._push_to_talk = push_to_talk
        self._room = room
        self._began = time.perf_counter()
        self._sent = 0
        self._unsaid: Samples = np.zeros(0, np.float32)
        self._tasks = [asyncio.create_task(self._stream_microphone()), asyncio.create_task(self._listen())]

    @property
    def now(self) -> float:
        return time.perf_counter() - self._began

    @property
    def speaking(self) -> bool:
        return len(self._unsaid) > 0

    def say(self, samples: Samples) -> float:
        """Begin to say a clip, at the call's input rate. Gives the time of its first sample.

        With push-to-talk, the turn is committed and a reply requested right behind the clip's last sample.
        """
        self._unsaid, self.lag = samples, 0.0
        return self._sent / self.call.input_format.rate

    async def wait(self, seconds: float) -> None:
        stopped, _ = await asyncio.wait(self._tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for task in stopped:
            task.result()

    async def stop_reply(self) -> None:
        """Stop listening to the reply, as with a stop button."""
        if self.call.replying:
            await self.call.cancel_response()
        await self._silence_loudspeaker()

    async def hang_up(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _stream_microphone(self) -> None:
        rate = self.call.input_format.rate
        while True:
            size = rate // CHUNKS_PER_SECOND
            chunk, self._unsaid = self._unsaid[:size], self._unsaid[size:]
            released = self._push_to_talk and len(chunk) > 0 and not self.speaking
            muted = self._push_to_talk and len(chunk) == 0
            if not released:
                chunk = np.pad(chunk, (0, size - len(chunk)))
            self._sent += len(chunk)
            # A microphone cannot deliver a chunk before its last sample has been spoken.
            due = self._sent / rate
            await asyncio.sleep(due - self.now)
            if self._room:
                chunk = self._room.pick_up(chunk, self.timeline)
            if not muted:
                await self.call.send_audio(chunk)
            if released:
                await self.call.commit()
                await self.call.create_response()
            self.lag = max(self.lag, self.now - due)

    async def _listen(self) -> None:
        async for event in self.call:
            self.timeline.record(self.now, event, self.call.output_format.rate)
            if isinstance(event, SpeechStarted):
                await self._silence_loudspeaker()

    async def _silence_loudspeaker(self) -> None:
        now, played = self.now, self.timeline.played
        unfinished = [sound.item_id for sound in played if sound.end > now]
        if played and played[-1].response_id == self.call.open_response:
            unfinished.append(played[-1].item_id)
        self.timeline.stop_playback(now)
        for item_id in dict.fromkeys(unfinished):
            await self.call.truncate(item_id, sum(len(sound.samples) for sound in played if sound.item_id == item_id))


@asynccontextmanager
async def caller_on(call: Call, *, push_to_talk: bool = False, room: Room | None = None) -> AsyncIterator[Caller]:
    """Put a caller on a call that is already configured."""
    caller = Caller(call, push_to_talk, room)
    try:
        yield caller
    finally:
        await caller.hang_up()
