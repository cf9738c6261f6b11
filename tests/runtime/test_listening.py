"""A call to a model that hears frames as well as words."""

import base64
import io
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest
import soundfile

from mindpace.core.conversation import Frame
from mindpace.formulation.ears import BLOCK, STEP, Ears
from mindpace.runtime.brains import Brains
from mindpace.runtime.call import Call
from tests import scripted
from tests.line import PCM, TRANSCRIBED, dial, said
from tests.scripted import ScriptedMemory, scripted_server, tones

LONG = "hello where penguins trains " * 4  # 3.2 s


@dataclass
class Seen:
    blocks: list = field(default_factory=list)
    prefilled: list = field(default_factory=list)
    """Frames, each time that the model computes one."""
    behind_reply: list = field(default_factory=list)
    """The number of frames that the latest token could see."""
    calls: list = field(default_factory=list)
    broken: bool = False


@pytest.fixture
def seen(monkeypatch):
    seen, forward, transcribe = Seen(), ScriptedMemory.forward, Call.transcribe

    def encode(block, state):
        if seen.broken:
            raise RuntimeError("deaf")
        seen.blocks.append(len(block))
        return np.zeros((len(block) // STEP, 1)), None

    def watched(memory, tokens, positions, visible, wanted):
        logits = forward(memory, tokens, positions, visible, wanted)
        seen.prefilled += [token for token in tokens if isinstance(token, Frame)]
        if wanted:
            seen.behind_reply.append(sum(isinstance(memory.tokens[slot], Frame) for slot in visible[-1].nonzero()[0]))
        return logits

    monkeypatch.setattr(scripted, "Brains", partial(Brains, ears=Ears(encode)))
    monkeypatch.setattr(ScriptedMemory, "forward", watched)
    monkeypatch.setattr(Call, "transcribe", lambda call, *given: (seen.calls.append(call), transcribe(call, *given)))
    return seen


@pytest.fixture
def server(seen):
    with scripted_server() as running:
        yield running


async def commit(line, audio):
    await line.speak(audio)
    await line.send("input_audio_buffer.commit")
    await line.until(TRANSCRIBED)


async def test_blocks_are_prefilled_while_the_caller_talks_and_no_frame_is_computed_twice(line, seen):
    await line.speak(tones(f"0.2 {LONG}"), live=True)
    assert seen.blocks == [BLOCK] and len(seen.prefilled) == 25
    await line.speak(tones("2"))
    assert said(await line.response()) == "Fine, thanks."
    assert len(seen.blocks) == 2
    assert len(seen.prefilled) == len(set(seen.prefilled)) == seen.behind_reply[-1] == 25 + 8


async def test_a_typed_question_hears_the_clip_before_it_and_an_answered_turn_is_freed(line, seen):
    await line.detect(None)
    await commit(line, tones(f"{LONG} 1"))
    await line.write("Was that fast?")
    assert seen.behind_reply[-1] == 25 + 8
    await commit(line, tones("hello where penguins trains"))
    await line.write("And that?")
    assert seen.behind_reply[-1] == 8
    assert [len(item.frames) for item in seen.calls[0].conversation.items if item.spoken] == [0, 8]


async def test_only_the_last_few_unanswered_turns_keep_their_sound(line, seen):
    await line.detect(None)
    for _ in range(6):
        await commit(line, tones("hello where penguins trains"))
    assert [len(item.frames) for item in seen.calls[0].conversation.items] == [0, 0, 8, 8, 8, 8]


@pytest.mark.parametrize(
    "sound, transcript, frames, transcribed",
    [(f"3 {LONG} 3", None, 25 + 8, 1), (f"3 {LONG} 3", "Hi", 25 + 8, 0), ("3 " + "(cough) " * 16, None, 41, 1)],
)
async def test_audio_in_an_item_is_heard_without_its_silence(line, seen, sound, transcript, frames, transcribed):
    part = {"type": "input_audio", "audio": base64.b64encode(PCM.encode(tones(sound))).decode()}
    item = {"type": "message", "role": "user", "content": [part | ({"transcript": transcript} if transcript else {})]}
    await line.send("conversation.item.create", item=item)
    await line.write("Well?")
    assert (seen.behind_reply[-1], len(line.transcripts())) == (frames, transcribed)


async def test_failing_ears_fail_one_turn(line, seen):
    seen.broken = True
    await line.speak(tones("hello where penguins 3"))
    assert (await line.response())["status"] == "failed"
    seen.broken = False
    await line.speak(tones("hello where penguins 3"))
    assert said(await line.response()) == "Fine, thanks."


async def test_a_file_is_kept_only_for_a_model_that_takes_one_and_only_of_a_whole_turn(seen, line):
    await line.detect(None)
    await commit(line, tones(LONG))
    assert seen.calls[-1].conversation.items[0].audio is None
    with scripted_server(llm_audio="input_audio") as server:
        async with dial(server.url) as other:
            await other.detect(None)
            await commit(other, tones(f"1 {LONG} 1"))
            await commit(other, tones(LONG * 10))
    short, long = seen.calls[-1].conversation.items
    audio, rate = soundfile.read(io.BytesIO(short.audio))
    assert rate == 16_000 and len(audio) / rate == pytest.approx(3.3, abs=0.1)
    assert long.audio is None
