"""Thinking while speaking, through the socket."""

import threading

from tests.line import dial, said
from tests.scripted import scripted_server, thinker, tones

SCRIPT = thinker("Work it out.\nWork some more.", "The station, then.", "It is north.")


async def test_the_whole_opening_is_heard_while_the_thought_is_still_going():
    with scripted_server(think="speak-first") as server:
        heard = threading.Event()
        server.model.reply = thinker("Work it out, step by step, for a good long while.", "The station.", "North.")
        server.model.before = lambda text: text.endswith("long") and heard.wait(30)
        async with dial(server.url) as line:
            await line.start("where")
            await line.hear(0.35)
            heard.set()
            assert said(await line.response()) == "The station. North."
        assert server.voice.said == ["The", "station.", "North."]


async def test_a_call_chooses_its_own_mode_and_history_keeps_no_thought():
    with scripted_server(think="full") as server:
        server.model.reply = SCRIPT
        async with dial(server.url) as line:
            await line.speak(tones("0.2 where is the station 1.5"))
            assert said(await line.response()) == "The station, then. It is north."
            await line.update(mindpace={"think": "off"})
            assert said(await line.ask("hello")) == "No idea."
        assert ("assistant", "The station, then. It is north.") in server.model.prompts[-1]
        assert "Work" not in str(line.events)
