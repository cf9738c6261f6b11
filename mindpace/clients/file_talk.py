"""Asks a recorded question and saves the spoken answer."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.files import WRITABLE_SUFFIXES, prepare_output, read_audio, write_audio
from mindpace.audio.formats import WireFormat, resample
from mindpace.audio.levels import voiced_span
from mindpace.clients.events import CallerTranscript, ReplyAudio, ReplyDone, ServerError
from mindpace.clients.local_server import given_or_local_server
from mindpace.clients.realtime import Call, connect
from mindpace.clients.terminal import Transcript, printable
from mindpace.errors import MindpaceError

QUESTION_RATE = WireFormat().rate
PATIENCE_SECONDS = 60.0


@dataclass(frozen=True)
class Answer:
    samples: Samples
    rate: int


def talk_file(question: Path, answer: Path, url: str | None = None, api_key: str | None = None) -> None:
    """Send the whole recording as one turn, print both transcripts and write the reply's audio."""
    samples = read_audio(question, QUESTION_RATE)
    if voiced_span(samples, QUESTION_RATE) is None:
        raise MindpaceError(f"{question} holds no speech")
    prepare_output(answer, WRITABLE_SUFFIXES)
    if answer.exists() and answer.samefile(question):
        raise MindpaceError(f"the answer would overwrite the question, {question}; give it another name")
    with given_or_local_server(url, api_key) as (address, key):
        reply = asyncio.run(_ask(address, key, samples))
    write_audio(answer, reply.samples, reply.rate)


async def _ask(url: str, api_key: str | None, question: Samples) -> Answer:
    async with connect(url, api_key) as call:
        await call.configure(manual_turns=True)
        await call.send_audio(resample(question, QUESTION_RATE, call.input_format.rate))
        await call.commit()
        await call.create_response()
        try:
            return Answer(await _hear_reply(call), call.output_format.rate)
        except TimeoutError:
            raise MindpaceError(f"the server sent nothing for {PATIENCE_SECONDS:g} s") from None


async def _hear_reply(call: Call) -> Samples:
    transcript = Transcript()
    pieces: list[Samples] = []
    while True:
        event = await asyncio.wait_for(anext(call), PATIENCE_SECONDS)
        match event:
            case ServerError(message):
                raise MindpaceError(f"the server could not answer: {printable(message)}")
            case ReplyDone(status="failed" | "cancelled" as status, reason=reason):
                raise MindpaceError(f"the reply did not finish: {printable(reason) or status}")
            case CallerTranscript(text=text) if not text.strip():
                raise MindpaceError("the server heard no words in the recording")
            case ReplyAudio(samples=samples):
                pieces.append(samples)
        transcript.show(event)
        if isinstance(event, ReplyDone):
            if not pieces:
                raise MindpaceError("the server's reply held no audio")
            return np.concatenate(pieces)
