"""A conversation through this computer's microphone and loudspeaker."""

import asyncio
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from mindpace.audio import Samples
from mindpace.clients.events import ReplyAudio, SpeechStarted
from mindpace.clients.local_server import given_or_local_server
from mindpace.clients.playback import Playback
from mindpace.clients.realtime import Call, connect
from mindpace.clients.terminal import Transcript
from mindpace.errors import MindpaceError

BLOCKS_PER_SECOND = 50
BACKLOG_BLOCKS = 10 * BLOCKS_PER_SECOND
MICROPHONE_TIMEOUT_SECONDS = 5.0


def talk_live(url: str | None = None, api_key: str | None = None) -> None:
    """Talk until Ctrl-C."""
    sounddevice = _checked_sounddevice()
    with suppress(KeyboardInterrupt), given_or_local_server(url, api_key) as (address, key):
        asyncio.run(_converse(sounddevice, address, key))


def _checked_sounddevice() -> ModuleType:
    try:
        sounddevice = importlib.import_module("sounddevice")
    except OSError as error:
        raise MindpaceError("PortAudio is not installed (on Debian or Ubuntu: apt install libportaudio2)") from error
    for kind, device in (("input", "microphone"), ("output", "loudspeaker")):
        try:
            sounddevice.query_devices(kind=kind)
        except (sounddevice.PortAudioError, ValueError) as error:
            raise MindpaceError(f"no {device} was found; connect one, or use --in and --out with files") from error
    return sounddevice


async def _converse(sounddevice: ModuleType, url: str, api_key: str | None) -> None:
    recorded: asyncio.Queue[Samples] = asyncio.Queue(BACKLOG_BLOCKS)
    playback = Playback()
    async with connect(url, api_key) as call:
        await call.configure()
        with _open_devices(sounddevice, call, recorded, playback):
            print("Listening. Press Ctrl-C to hang up.", file=sys.stderr)
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(_send_microphone(call, recorded))
                    tasks.create_task(_play_replies(call, playback))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None


@contextmanager
def _open_devices(
    sounddevice: ModuleType, call: Call, recorded: asyncio.Queue[Samples], playback: Playback
) -> Iterator[None]:
    """The callbacks run on PortAudio's thread, with blocks of shape [samples, 1]."""
    loop = asyncio.get_running_loop()

    def keep(block: Samples) -> None:
        with suppress(asyncio.QueueFull):  # The connection has stalled, and speech this old is of no use.
            recorded.put_nowait(block)

    def record(block: Samples, *_: object) -> None:
        loop.call_soon_threadsafe(keep, block[:, 0].copy())

    def play(block: Samples, *_: object) -> None:
        playback.fill(block[:, 0])

    try:
        with (
            sounddevice.InputStream(callback=record, **_stream_settings(call.input_format.rate)),
            sounddevice.OutputStream(callback=play, **_stream_settings(call.output_format.rate)),
        ):
            yield
    except sounddevice.PortAudioError as error:
        raise MindpaceError(f"cannot use the microphone and loudspeaker: {error}") from error


def _stream_settings(rate: int) -> dict[str, object]:
    blocksize = rate // BLOCKS_PER_SECOND
    return {"samplerate": rate, "blocksize": blocksize, "channels": 1, "dtype": "float32", "latency": "low"}


async def _send_microphone(call: Call, recorded: asyncio.Queue[Samples]) -> None:
    while True:
        try:
            async with asyncio.timeout(MICROPHONE_TIMEOUT_SECONDS):
                block = await recorded.get()
        except TimeoutError:
            raise MindpaceError("the microphone stopped delivering sound; is it still connected?") from None
        await call.send_audio(block)


async def _play_replies(call: Call, playback: Playback) -> None:
    transcript = Transcript()
    async for event in call:
        match event:
            case ReplyAudio(item_id=item_id, samples=samples):
                playback.add(item_id, samples)
            case SpeechStarted():
                unfinished = playback.playing or call.replying
                if (heard := playback.stop()) and unfinished:
                    await call.truncate(*heard)
        transcript.show(event)
