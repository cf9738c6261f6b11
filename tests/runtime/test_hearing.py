"""Turn-taking, over a real socket."""

import asyncio
import threading
import time

import numpy as np
import pytest

from tests.line import PCM, TRANSCRIBED, dial, said
from tests.scripted import ToneSpeech, scripted_server, tones

LONG = "one two three four five six seven eight nine ten eleven twelve."


async def test_a_hesitation_is_waited_out_and_speculation_never_shows(server, line):
    await line.speak(tones("where is the 0.9"), live=True)
    await line.settle()
    assert server.voice.said, "a reply was prepared during the pause"
    assert not [kind for kind in line.kinds() if kind.startswith(("response.", "conversation.item.added"))]
    await line.speak(tones("station 2"))
    await line.response()
    assert line.transcripts() == ["where is the station."]
    assert server.model.prompts[-1][1:] == [("user", "where is the station.")]


async def test_a_finished_sentence_ends_the_turn_on_a_short_silence(server, line):
    await line.speak(tones("where is the station 0.1"))
    while not server.voice.said:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await line.speak(tones("0.3"))
    stopped = await line.until("input_audio_buffer.speech_stopped")
    assert stopped["audio_end_ms"] - 800 == pytest.approx(210, abs=35)
    await line.response()
    assert server.voice.said == ["Fine,", "thanks."], "the prepared reply was used, not made again"


async def test_an_unfinished_sentence_ends_in_time_too(line):
    await line.speak(tones("where is the 2"))
    stopped = await line.until("input_audio_buffer.speech_stopped")
    assert stopped["audio_end_ms"] - 600 == pytest.approx(1300, abs=50)


async def test_a_prepared_reply_is_dropped_if_the_settings_change(server, line):
    await line.speak(tones("where is the 0.3"), live=True)
    await line.update(instructions="Rhyme.")
    await line.speak(tones("2"))
    await line.response()
    assert server.model.prompts[-1][0] == ("system", "Rhyme.")


async def test_words_are_shown_and_prefilled_while_the_caller_speaks(line):
    await line.speak(tones("hello where is the station " * 3), live=True)
    await line.settle()
    deltas = "conversation.item.input_audio_transcription.delta"
    assert line.of(deltas)[0]["delta"].startswith("hello")
    await line.speak(tones("2"))
    await line.until(TRANSCRIBED)
    assert ["".join(event["delta"] for event in line.of(deltas))] == line.transcripts()


async def test_server_vad_waits_as_told_and_may_leave_the_response_to_the_client(line):
    await line.detect({"type": "server_vad", "silence_duration_ms": 700, "create_response": False})
    await line.speak(tones("hello 0.6 station 1"))
    await line.until(TRANSCRIBED)
    await line.settle()
    assert line.transcripts() == ["hello station."]
    assert line.of("input_audio_buffer.speech_stopped")[0]["audio_end_ms"] == pytest.approx(1700, abs=40)
    assert "response.created" not in line.kinds()


async def test_the_idle_timeout_prompts_a_silent_caller(server, line):
    await line.detect({"type": "server_vad", "idle_timeout_ms": 5000})
    await line.speak(tones("5.1"))
    await line.response()
    assert line.of("input_audio_buffer.timeout_triggered")[0]["audio_end_ms"] == pytest.approx(5000, abs=20)
    assert server.model.prompts[-1][-1] == ("user", "(silence)")


async def test_manual_turns_end_only_on_commit(server, line):
    await line.detect(None)
    await line.send("input_audio_buffer.commit")
    assert (await line.until("error"))["error"]["code"] == "input_audio_buffer_commit_empty"
    await line.speak(tones("stop 0.3"))
    await line.send("input_audio_buffer.clear")
    await line.speak(tones("hello 5 station"))
    await line.send("input_audio_buffer.commit")
    await line.send("response.create")
    await line.response()
    assert server.model.prompts[-1][1:] == [("user", "hello station.")]
    assert [kind for kind in line.kinds() if kind.startswith("input_audio")] == [
        "input_audio_buffer.cleared",
        "input_audio_buffer.committed",
    ]


async def test_a_long_turn_is_heard_whole_in_short_passes(server, line):
    await line.detect(None)
    await line.append(PCM.encode(tones("where is the station 0.3 hello penguins 0.3 " * 40)))
    await line.send("input_audio_buffer.commit")
    assert (await line.until(TRANSCRIBED))["transcript"] == " ".join(["where is the station hello penguins"] * 40) + "."
    assert max(map(len, server.recogniser.clips)) <= 17 * 16_000


@pytest.mark.parametrize("size", [1, 777, 48_001])
async def test_audio_may_be_cut_anywhere(server, size):
    data = PCM.encode(tones("0.1 hello 0.1"))
    heard = []
    for step in (960, size):
        async with dial(server.url) as line:
            await line.detect(None)
            for start in range(0, len(data), step):
                await line.append(data[start : start + step])
            await line.send("input_audio_buffer.commit")
            assert (await line.until(TRANSCRIBED))["transcript"] == "hello."
            heard.append(server.recogniser.clips[-1])
    shared = min(map(len, heard))
    np.testing.assert_array_equal(heard[0][:shared], heard[1][:shared])


@pytest.mark.parametrize("size", [97, 777])
async def test_the_voices_audio_may_be_cut_anywhere(server, line, size, monkeypatch):
    await line.ask("even")
    even, render = line.audio(), ToneSpeech.render
    line.events.clear()
    monkeypatch.setattr(ToneSpeech, "render", lambda speech, _: render(speech, size / server.voice.rate))
    await line.ask("odd")
    np.testing.assert_allclose(line.audio(), even, atol=1e-4)


async def test_noise_makes_no_turn(line):
    await line.speak(tones("(cough) 2"))
    await line.until("input_audio_buffer.speech_stopped")
    await line.settle()
    assert "input_audio_buffer.committed" not in line.kinds()


async def test_a_turn_ends_when_the_audio_stops_coming(line):
    await line.speak(tones("where is the"))
    await line.response()
    await line.speak(tones("hello 2"))
    await line.response()
    assert line.transcripts() == ["where is the.", "hello."]


async def test_speaking_over_a_reply_stops_it_and_is_answered(server, line):
    server.model.reply = lambda asked: LONG * 5 if asked == "count" else "Stopped."
    await line.start("count")
    await line.hear(0.5)
    await line.speak(tones("stop 2"))
    first = await line.response()
    assert first["status_details"] == {"type": "cancelled", "reason": "turn_detected"}
    assert "input_audio_buffer.speech_started" in line.kinds()
    ended = len(line.events)
    assert said(await line.response()) == "Stopped."
    assert first["id"] not in {event.get("response_id") for event in line.events[ended:]}
    assert server.model.prompts[-1][2:] == [("assistant", said(first)), ("user", "stop.")]
    assert said(first).startswith("one two")


@pytest.mark.parametrize("sound", ["yeah", "(cough)"])
async def test_a_backchannel_or_a_cough_only_pauses_a_reply(server, line, sound):
    server.model.reply = LONG
    await line.start("count")
    await line.hear(0.3)
    await line.speak(tones(f"{sound} 2"))
    response = await line.response()
    assert (response["status"], said(response)) == ("completed", LONG)
    assert 2.39 < len(line.audio()) / PCM.rate < 2.61, "at most one word is said again"
    assert not [kind for kind in line.kinds() if kind.startswith("input_audio")]


@pytest.mark.parametrize("question", ["Shall we?", "Shall I book it now?"])
async def test_yeah_answers_a_question_that_the_reply_is_asking(server, line, question):
    server.model.reply = lambda asked: f"{question} {LONG}" if asked == "ask" else "Good."
    await line.start("ask")
    await line.hear(0.3)
    await line.speak(tones("yeah 2"))
    assert (await line.response())["status"] == "cancelled"
    assert said(await line.response()) == "Good."


async def test_a_reply_that_starts_over_the_caller_gives_way(server, line):
    server.model.reply = lambda asked: LONG * 5 if asked == "count" else "Stopped."
    await line.speak(tones("where is"))
    await line.start("count")
    await line.speak(tones("the station stop 2"))
    assert (await line.response())["status"] == "cancelled"
    assert said(await line.response()) == "Stopped."


async def test_speech_leaves_a_text_response_outside_the_conversation_alone(server, line):
    spoke = threading.Event()
    server.model.before = lambda _: spoke.wait(30)
    await line.start("sum up", conversation="none", output_modalities=["text"])
    await line.speak(tones("yeah"))
    await line.until("input_audio_buffer.speech_started")
    spoke.set()
    await line.speak(tones("2"))
    assert [(await line.response())["status"] for _ in range(2)] == ["completed", "completed"]
    assert line.transcripts() == ["yeah."]


async def test_a_cough_before_a_slow_reply_does_not_lose_it(server, line):
    coughed = threading.Event()
    server.model.before = lambda _: coughed.wait(30)
    await line.start("slow")
    await line.speak(tones("(cough)"))
    await line.settle()
    coughed.set()
    await line.speak(tones("2"))
    assert said(await line.response()) == "Fine, thanks."
    assert line.kinds().count("response.created") == 1


@pytest.mark.parametrize("after_ms", [0, 100, 200, 400])
async def test_a_reply_that_is_talked_over_never_sounds_again(server, line, after_ms):
    server.model.reply = lambda asked: "Old words. " * 10 if asked == "first" else "New."
    server.voice.before = lambda: time.sleep(0.1)
    await line.start("first")
    await asyncio.sleep(after_ms / 1000)
    await line.speak(tones("stop trains 2"))
    assert (await line.response())["status"] == "cancelled"
    line.events.clear()
    assert said(await line.response()) == "New."
    assert len(line.audio()) / PCM.rate == pytest.approx(0.2, abs=0.005)


async def test_a_turn_that_may_not_interrupt_is_answered_afterwards(server, line):
    server.model.reply = lambda asked: LONG if asked == "count" else "Later."
    await line.detect({"type": "semantic_vad", "interrupt_response": False})
    await line.start("count")
    await line.hear(0.2)
    await line.speak(tones("stop 2"))
    assert [said(await line.response()), said(await line.response())] == [LONG, "Later."]


async def test_a_client_event_during_the_judgement_does_not_hold_up_the_turn():
    stepping, proceed = threading.Event(), threading.Event()
    with scripted_server(stall_seconds=600) as server:
        async with dial(server.url) as line:
            await line.add("old", item_id="old")
            await line.settle()
            encode = server.model.chat.encode

            def hold(text):
                if text.endswith("station."):
                    stepping.set()
                    proceed.wait(30)
                return encode(text)

            server.model.chat.encode = hold
            await line.speak(tones("where is the station " * 3 + "0.1"))
            await asyncio.to_thread(stepping.wait, 30)
            await line.send("conversation.item.delete", item_id="old")
            await line.until("conversation.item.deleted")
            proceed.set()
            await line.speak(tones("2"))
            await line.response()
    assert server.model.prompts[-1][1:] == [("user", ("where is the station " * 3).strip() + ".")]


async def test_turning_detection_off_during_an_overlap_lets_the_reply_go_on(server, line):
    server.model.reply = LONG
    await line.start("count")
    await line.hear(0.2)
    await line.speak(tones("yeah"))
    await line.detect(None)
    assert said(await line.response()) == LONG
