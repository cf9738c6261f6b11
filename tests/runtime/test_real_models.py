"""The whole product: the `serve` command, with its default models."""

import asyncio

import numpy as np
import pytest
from openai import AsyncOpenAI

from mindpace.audio.formats import WireFormat, resample
from mindpace.benchmarks.cases import load_cases
from mindpace.core.steps import finish
from mindpace.formulation.recogniser import Transcript
from mindpace.measures import as_spoken, word_error
from tests.line import PCM, TRANSCRIBED, dial, said

pytestmark = pytest.mark.models


@pytest.mark.parametrize("wire", [PCM, WireFormat("audio/pcmu", 8000)])
async def test_a_spoken_question_gets_an_intelligible_answer(server_url, say, moonshine, wire):
    async with dial(server_url) as line:
        form = {"format": {"type": wire.encoding}}
        await line.update(audio={"input": form, "output": form})
        await line.speak(np.pad(say("Which city is the capital of Italy?", wire.rate), 2 * wire.rate), wire)
        assert "Rome" in said(await line.response())
    heard = finish(moonshine.transcribe(resample(line.audio(wire), wire.rate, 16_000), Transcript()))
    assert {"capital", "italy", "rome"} & set(as_spoken(heard.text).split())


async def test_two_calls_each_remember_their_own_past(server_url):
    async def call(colour):
        async with dial(server_url) as line:
            await line.write(f"My bicycle is {colour}.")
            return said(await line.write("What colour is my bicycle?"))

    green, purple = await asyncio.gather(call("green"), call("purple"))
    assert ("green" in green, "purple" in green, "purple" in purple, "green" in purple) == (True, False, True, False)


async def test_the_openai_client_holds_a_turn(server_url):
    async with AsyncOpenAI(base_url=f"{server_url}/v1", api_key="unused").realtime.connect(
        model="gpt-realtime"
    ) as call:
        await call.session.update(session={"type": "realtime", "output_modalities": ["text"]})
        content = [{"type": "input_text", "text": "What is the capital of Japan?"}]
        await call.conversation.item.create(item={"type": "message", "role": "user", "content": content})
        await call.response.create()
        done = await anext(event async for event in call if event.type in ("response.done", "error"))
    assert "Tokyo" in done.response.output[0].content[0].text


async def test_real_speech_is_transcribed_well(server_url, librispeech):
    cases = load_cases(librispeech)
    async with dial(server_url) as line:
        await line.detect(None)
        for case in cases:
            await line.speak(case.samples)
            await line.send("input_audio_buffer.commit")
            await line.until(TRANSCRIBED)
    assert word_error([case.transcript for case in cases], line.transcripts()) < 0.12
