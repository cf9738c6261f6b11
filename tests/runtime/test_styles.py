"""Voices, speed and style tags, over a real socket. The scripted model writes a character at a time."""

import pytest

from mindpace.core.styles import STYLES, Controls
from mindpace.runtime.speaker import Speaker
from tests.line import PCM, said
from tests.scripted import WORD_SECONDS, ToneVoice


def speakers(server):
    return {speaker for speaker, _, _ in server.voice.phrases}


async def test_tags_set_the_controls_and_are_neither_spoken_nor_shown(server, line):
    server.model.reply = "[calm] Breathe. Then [urgent]run!"
    await line.update(audio={"output": {"speed": 1.5}})
    response = await line.ask("help")
    deltas = [event["delta"] for event in line.of("response.output_audio_transcript.delta")]
    assert said(response) == "".join(deltas) == "Breathe. Then run!"
    calm, urgent = (Controls(pace=1.5).styled(STYLES[name]) for name in ("calm", "urgent"))
    assert [phrase[1:] for phrase in server.voice.phrases] == [("Breathe.", calm), ("Then", calm), ("run!", urgent)]
    assert len(line.audio()) / PCM.rate == pytest.approx(WORD_SECONDS * (2 / 1.35 + 1 / 1.8), abs=0.01)

    server.model.reply = "Done."
    await line.ask("thanks")
    assert server.voice.phrases[-1][2] == Controls(pace=1.5)
    assert ("assistant", "Breathe. Then run!") in server.model.prompts[-1]


@pytest.mark.parametrize(("name", "speaker"), [("bob", "bob"), ({"id": "bob"}, "bob"), ("marin", "ann")])
async def test_a_voice_is_chosen_by_name_and_an_unknown_one_is_the_default(server, line, name, speaker):
    await line.update(audio={"output": {"voice": name}})
    await line.ask("hi")
    assert speakers(server) == {speaker}


async def test_the_voice_stays_once_it_has_spoken(server, line):
    await line.write("in text, so the voice is still free")
    await line.ask("hi", audio={"output": {"voice": "bob"}})
    session = await line.update(instructions="Rhyme.", audio={"output": {"voice": "ann", "speed": 1.2}})
    await line.ask("again", audio={"output": {"voice": "ann"}})
    assert speakers(server) == {"bob"}
    output = session["audio"]["output"]
    assert (session["instructions"], output["speed"], output["voice"]) == ("Rhyme.", 1.2, "bob")


@pytest.mark.parametrize(("token_seconds", "opening"), [(0.02, "Well then"), (0.04, "Well then here comes")])
def test_a_slow_model_opens_with_a_longer_phrase(token_seconds, opening):
    voice = ToneVoice()
    list(Speaker(voice, 24_000, token_seconds=token_seconds).read("Well then here comes the whole answer.", live=True))
    assert voice.phrases[0][1] == opening
