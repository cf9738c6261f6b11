"""Settings, items and responses, over a real socket."""

import base64
from itertools import groupby

import numpy as np
import pytest

from mindpace.audio.formats import WireFormat
from tests.line import PCM, TRANSCRIBED, said
from tests.scripted import tones

FRUITS = "apple pear plum fig lime kiwi date mango."


async def test_a_new_call_has_the_documented_defaults(line):
    session = line.events[0]["session"]
    assert session["audio"]["input"]["turn_detection"] == {
        "type": "semantic_vad",
        "eagerness": "auto",
        "create_response": True,
        "interrupt_response": True,
    }
    assert session["audio"]["input"]["format"] == {"type": "audio/pcm", "rate": 24_000}
    assert (session["instructions"], session["output_modalities"]) == ("Be brief.", ["audio"])


async def test_updates_keep_what_they_omit(line):
    await line.detect({"type": "server_vad", "silence_duration_ms": 200})
    await line.update(instructions="Rhyme.", audio={"output": {"voice": "marin"}}, tracing="auto")
    session = await line.detect({"type": "server_vad", "threshold": 0.7})
    detection = session["audio"]["input"]["turn_detection"]
    assert (detection["silence_duration_ms"], detection["threshold"]) == (200, 0.7)
    assert (session["instructions"], session["audio"]["output"]["voice"]) == ("Rhyme.", "marin")


async def test_a_refused_update_changes_nothing(line):
    bad = {"type": "realtime", "instructions": "Rhyme.", "audio": {"output": {"speed": 9}}}
    await line.send("session.update", session=bad, event_id="mine")
    error = (await line.until("error"))["error"]
    assert (error["param"], error["event_id"]) == ("session.audio.output.speed", "mine")
    assert (await line.update())["instructions"] == "Be brief."


async def test_a_spoken_turn_has_the_protocols_order(line):
    await line.speak(tones("0.5 hello 2"))
    response = await line.response()
    framing = [kind for kind in line.kinds() if "transcription" not in kind and not kind.endswith(".delta")]
    assert framing[1:] == [
        "input_audio_buffer.speech_started",
        "input_audio_buffer.speech_stopped",
        "input_audio_buffer.committed",
        "conversation.item.added",
        "conversation.item.done",
        "response.created",
        "response.output_item.added",
        "conversation.item.added",
        "response.content_part.added",
        "response.output_audio.done",
        "response.output_audio_transcript.done",
        "response.content_part.done",
        "conversation.item.done",
        "response.output_item.done",
        "response.done",
    ]
    (started,) = line.of("input_audio_buffer.speech_started")
    assert started["audio_start_ms"] == pytest.approx(200, abs=40)
    assert (
        started["item_id"] == line.of(TRANSCRIBED)[0]["item_id"] == line.of("conversation.item.added")[0]["item"]["id"]
    )
    assert line.of("conversation.item.added")[1]["previous_item_id"] == started["item_id"]
    assert "".join(event["delta"] for event in line.of("response.output_audio_transcript.delta")) == "Fine, thanks."
    assert (response["status"], said(response), line.transcripts()) == ("completed", "Fine, thanks.", ["hello."])


async def test_a_text_reply_keeps_its_markup_but_not_its_thoughts(server, line):
    await line.update(mindpace={"think": "full"})
    server.model.reply = "<think>\nhm</think>\n**Café** costs $4."
    response = await line.write("price?")
    assert said(response) == "".join(e["delta"] for e in line.of("response.output_text.delta")) == "**Café** costs $4."
    assert not line.of("response.output_audio.delta")
    assert response["usage"]["output_tokens"] == len(server.model.reply.encode())


async def test_the_voice_gets_words_as_they_are_said(server, line):
    server.model.reply = "<think>hm</think>## Price\n- **Only** $4.50"
    await line.update(audio={"output": {"speed": 1.5}})
    assert said(await line.ask("price?")) == "## Price\n- **Only** $4.50"
    assert " ".join(server.voice.said) == "Price Only four dollars and fifty cents"


@pytest.mark.parametrize("reply", ["", "🙂", "<think>never closed"])
async def test_a_reply_with_nothing_to_say_still_ends(server, line, reply):
    server.model.reply = reply
    assert (await line.ask("hi"))["status"] == "completed"
    assert not len(line.audio())


async def test_the_assistant_can_speak_first(server, line):
    await line.send("response.create", response={"instructions": "Greet.", "metadata": {"client_event_id": "7"}})
    assert (await line.response())["metadata"] == {"client_event_id": "7"}
    assert server.model.prompts[-1] == [("system", "Greet.")]


async def test_a_responses_options_last_for_that_response(server, line):
    short = await line.write("one", instructions="Shout.", max_output_tokens=4)
    assert (short["status"], short["status_details"]["reason"], said(short)) == (
        "incomplete",
        "max_output_tokens",
        "Fine",
    )
    assert (await line.ask("two"))["status"] == "completed"
    assert server.model.prompts[-1] == [
        ("system", "Be brief."),
        ("user", "one"),
        ("assistant", "Fine"),
        ("user", "two"),
    ]


async def test_an_outside_response_leaves_the_conversation_alone(server, line):
    await line.add("kept", item_id="a")
    extra = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "aside"}]}
    await line.write("ignored", conversation="none", input=[{"type": "item_reference", "id": "a"}, extra])
    assert server.model.prompts[-1][1:] == [("user", "kept aside")]
    await line.write("next")
    assert server.model.prompts[-1][1:] == [("user", "kept ignored next")]


async def test_items_are_placed_retrieved_and_deleted(server, line):
    await line.add("last", item_id="c")
    await line.add("first", item_id="a", previous_item_id="root")
    await line.add("middle", "assistant", item_id="b", previous_item_id="a")
    await line.add("wrong", item_id="x")
    await line.send("conversation.item.delete", item_id="x")
    await line.send("conversation.item.retrieve", item_id="b")
    assert (await line.until("conversation.item.retrieved"))["item"]["content"] == [
        {"type": "output_text", "text": "middle"}
    ]
    assert [event["previous_item_id"] for event in line.of("conversation.item.added")] == [None, None, "a", "c"]
    await line.send("response.create")
    await line.response()
    assert server.model.prompts[-1][1:] == [("user", "first"), ("assistant", "middle"), ("user", "last")]


async def test_an_item_may_be_audio(server, line):
    audio = base64.b64encode(PCM.encode(tones("where is the station"))).decode()
    item = {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": audio}]}
    await line.send("conversation.item.create", item=item)
    await line.send("response.create")
    await line.response()
    assert server.model.prompts[-1][-1] == ("user", "where is the station.")


async def test_only_one_response_runs_at_a_time(line):
    await line.start("hi")
    await line.send("response.create")
    assert (await line.until("error"))["error"]["code"] == "conversation_already_has_active_response"
    assert (await line.response())["status"] == "completed"


async def test_cancelling_ends_the_audio_and_keeps_only_what_was_played(server, line):
    server.model.reply = FRUITS * 5
    await line.start("fruit?")
    await line.hear(0.5)
    await line.send("response.cancel")
    response = await line.response()
    sent = len(line.audio()) / PCM.rate
    await line.send("response.cancel")
    assert (await line.until("error"))["error"]["code"] == "response_cancel_not_active"
    assert line.kinds()[-2:] == ["response.done", "error"]
    assert (response["status"], response["status_details"]["reason"]) == ("cancelled", "client_cancelled")
    assert server.model.reply.startswith(said(response))
    assert 2 <= len(said(response).split()) <= round(sent / 0.2)


@pytest.mark.parametrize(
    ("heard_ms", "history"),
    [
        (600, [("user", "fruit?"), ("assistant", "apple pear plum"), ("user", "next")]),
        (0, [("user", "fruit? next")]),
        (99_000, [("user", "fruit?"), ("assistant", FRUITS), ("user", "next")]),
    ],
)
async def test_truncating_keeps_the_heard_words(server, line, heard_ms, history):
    server.model.reply = FRUITS
    item_id = (await line.ask("fruit?"))["output"][0]["id"]
    await line.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=heard_ms)
    assert (await line.until("conversation.item.truncated"))["audio_end_ms"] == min(heard_ms, 1600)
    await line.write("next")
    assert server.model.prompts[-1][1:] == history


@pytest.mark.parametrize("kind", ["conversation.item.truncate", "conversation.item.delete"])
async def test_cutting_a_reply_that_is_playing_stops_it(server, line, kind):
    server.model.reply = FRUITS * 5
    await line.start("fruit?")
    item_id = (await line.until("response.output_audio.delta"))["item_id"]
    await line.send(kind, item_id=item_id, content_index=0, audio_end_ms=0)
    assert (await line.response())["status"] == "cancelled"
    await line.write("next")
    assert server.model.prompts[-1][1:] == [("user", "fruit? next")]


@pytest.mark.parametrize("wire", [PCM, WireFormat("audio/pcmu", 8000), WireFormat("audio/pcma", 8000)])
async def test_each_format_keeps_pitch_and_length_both_ways(server, line, wire):
    server.model.reply = "one two three four five"
    form = {"format": {"type": wire.encoding}}
    await line.update(audio={"input": form, "output": form})
    await line.speak(tones("where is the station 2", wire.rate), wire)
    await line.response()
    audio = line.audio(wire)
    assert line.transcripts() == ["where is the station."]
    assert len(audio) / wire.rate == pytest.approx(1, rel=0.01)
    assert np.abs(np.fft.rfft(audio)).argmax() * wire.rate / len(audio) == pytest.approx(440, rel=0.01)


async def test_audio_never_runs_far_ahead_of_playback(server, line):
    server.model.reply = FRUITS
    await line.add("fruit?")
    asked = (await line.update()) and line.events[-1]["arrived"]
    await line.send("response.create")
    await line.response()
    sent = 0
    for event in line.of("response.output_audio.delta"):
        sent += len(base64.b64decode(event["delta"])) / 2 / PCM.rate
        assert sent <= event["arrived"] - asked + 0.101
    assert sent == pytest.approx(1.6, abs=0.01)
    # Each word comes with its audio, not before it.
    order = [kind for kind, _ in groupby(line.kinds()) if kind.endswith(".delta")]
    assert order.count("response.output_audio_transcript.delta") > 1
