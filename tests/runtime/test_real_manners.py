"""Turn-taking with the default models, and speech from Piper."""

from dataclasses import replace

import numpy as np
import pytest

from mindpace.audio.formats import resample
from mindpace.benchmarks.barge_in import calls, noises
from mindpace.benchmarks.barge_in.scenarios import BargeInSettings, Scenario
from mindpace.benchmarks.room import Echo
from mindpace.benchmarks.spoken_requests import Request, spoken_steadily
from mindpace.core.clock import RATE, samples
from mindpace.core.settings import Input
from mindpace.core.steps import finish
from mindpace.formulation.ending import Ending
from mindpace.formulation.recogniser import Transcript, tidy
from mindpace.measures import as_spoken
from tests.line import PCM, TRANSCRIBED, dial, said

pytestmark = pytest.mark.models


def quiet(seconds):
    return np.zeros(round(seconds * PCM.rate), np.float32)


async def outcome(server_url, scenario):
    verdict = (await calls.Line(server_url, None, BargeInSettings()).play(scenario)).verdict
    return verdict.outcome, verdict.reason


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


async def test_silence_noise_and_clicks_make_no_turn_and_the_word_after_them_does(server_url, say):
    random = np.random.default_rng(0)
    pink = noises.BACKGROUNDS["pink noise"](random, 20)
    clicks = quiet(20)
    clicks[random.integers(len(clicks), size=60)] = 0.8
    async with dial(server_url) as line:
        await line.speak(np.concatenate([quiet(20), pink / pink.std() * 10 ** (-35 / 20), clicks, quiet(2)]))
        await line.settle()
        assert not [kind for kind in line.kinds() if kind.startswith(("response", "conversation"))]
        await line.speak(np.concatenate([say("Thanks."), quiet(2)]))
        assert as_spoken((await line.until(TRANSCRIBED))["transcript"]) == "thanks"


async def test_a_reply_survives_its_echo(server_url):
    assert await outcome(server_url, Scenario("echo", "echo", "own", echo=Echo(140, 18))) == ("passed", "")


async def test_the_caller_interrupts_through_the_echo(server_url):
    (speech,) = spoken_steadily([("john", Request("Change the date."))])
    scenario = Scenario("through", "echo-interruption", "own", after=2, echo=Echo(140, 18)).saying(speech)
    assert await outcome(server_url, scenario) == ("passed", "")


@pytest.mark.parametrize(
    ("words", "kind"), [("Yeah, okay.", "backchannel"), ("Right, but which platform?", "interruption")]
)
async def test_agreement_lets_a_reply_go_on_unless_more_follows(server_url, say, words, kind):
    assert await outcome(server_url, Scenario(words, kind, "own").saying(say(words))) == ("passed", "")


async def test_an_interruption_keeps_its_first_syllable(server_url, say):
    async with dial(server_url) as line:
        await line.start("Tell me a long story about a fox.", instructions="You tell long stories.")
        await line.hear(0.5)
        await line.speak(np.concatenate([say("Don't send it."), quiet(2)]))
        assert as_spoken((await line.until(TRANSCRIBED))["transcript"]) == "dont send it"


def test_a_short_answer_ends_its_turn_promptly_in_any_voice(moonshine):
    voices = ("john", "kristin", "bryce", "ljspeech", "cori")
    for speech in spoken_steadily([(voice, Request("Sure.")) for voice in voices]):
        heard = finish(moonshine.transcribe(resample(speech, PCM.rate, RATE), Transcript()))
        doubt = Ending(sentence=0, message=0).doubt(replace(heard, text=tidy(heard.text)))
        assert Input().rules().wait(doubt) <= samples(800), heard.text
