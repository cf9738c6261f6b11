"""The whole product: the `serve` command, with its default models."""

import asyncio

import numpy as np
import pytest
from openai import AsyncOpenAI

from mindpace.audio.formats import WireFormat, resample
from mindpace.benchmarks.cases import load_cases
from mindpace.formulation.recogniser import Transcript
from mindpace.measures import as_spoken, word_error
from mindpace.runtime.engine import finish
from tests.line import PCM, TRANSCRIBED, dial, said

pytestmark = pytest.mark.models


def quiet(seconds, rate=24_000):
    return np.zeros(round(seconds * rate), np.float32)


@pytest.mark.parametrize("wire", [PCM, WireFormat("audio/pcmu", 8000)])
async def test_a_spoken_question_gets_an_intelligible_answer(server_url, say, moonshine, wire):
    async with dial(server_url) as line:
        form = {"format": {"type": wire.encoding}}
        await line.update(audio={"input": form, "output": form})
        await line.speak(np.pad(say("Which city is the capital of Italy?", wire.rate), 2 * wire.rate), wire)
        assert "Rome" in said(await line.response())
    heard = finish(moonshine.transcribe(resample(line.audio(wire), wire.rate, 16_000), Transcript()))
    assert {"capital", "italy", "rome"} & set(as_spoken(heard.text).split())


async def test_a_pause_in_mid_request_is_waited_out(server_url, say):
    parts = [say("Please tell me the name of the,"), quiet(0.7), say("largest ocean on earth."), quiet(2)]
    async with dial(server_url) as line:
        await line.speak(np.concatenate(parts), live=True)
        assert "Pacific" in said(await line.response())
    assert len(line.transcripts()) == 1


async def test_speaking_over_a_reply_stops_it(server_url, say):
    async with dial(server_url) as line:
        await line.start("Tell me a long story about a fox.", instructions="You tell long stories.")
        await line.hear(1)
        await line.speak(np.concatenate([say("Wait, what is the capital of Spain?"), quiet(2)]))
        assert (await line.response())["status"] == "cancelled"
        assert "Madrid" in said(await line.response())


async def test_two_calls_each_remember_their_own_past(server_url):
    async def call(colour):
        async with dial(server_url) as line:
            await line.write(f"My bicycle is {colour}.")
            return said(await line.write("What colour is my bicycle?"))

    green, purple = await asyncio.gather(call("green"), call("purple"))
    assert ("green" in green, "purple" in green, "purple" in purple, "green" in purple) == (True, False, True, False)


async def test_silence_and_noise_make_no_turn(server_url):
    noise = np.random.default_rng(0).normal(0, 0.02, 10 * PCM.rate).astype(np.float32)
    async with dial(server_url) as line:
        await line.speak(np.concatenate([quiet(5), noise, quiet(2)]))
        await line.settle()
    assert "input_audio_buffer.committed" not in line.kinds()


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


@pytest.mark.parametrize("gain", [1, 0.1])
async def test_a_lone_word_is_a_turn(server_url, say, gain):
    async with dial(server_url) as line:
        await line.speak(np.pad(gain * say("Six."), 2 * PCM.rate))
        assert as_spoken((await line.until(TRANSCRIBED))["transcript"]) == "six"


async def test_dictated_digits_are_heard_to_the_end(server_url, say):
    parts = [say("The door code is seven two,"), quiet(0.7), say("five eight."), quiet(2)]
    async with dial(server_url) as line:
        await line.speak(np.concatenate(parts), live=True)
        await line.until("response.output_audio.delta")
    (transcript,) = line.transcripts()
    assert transcript.lower().rstrip(".").endswith(("8", "eight"))
