"""What a client gets to know of the model's thoughts."""

import json

import pytest

from tests.line import THOUGHT, said
from tests.scripted import thinker, tones

STEPS = "secret * 4 = 12\n12 - 5 = 7"
REPLY = "Count the eggs. There are 7."


@pytest.fixture(autouse=True)
def thinking_model(server):
    server.model.reply = thinker(STEPS, "Count the eggs.", "There are 7.")


async def test_thoughts_stay_on_the_server_unless_asked_for(server, line):
    assert (await line.update(mindpace={"think": "speak-first"}))["mindpace"]["thoughts"] is False
    assert said(await line.ask("eggs")) == REPLY
    await line.write("again")
    assert "secret" not in json.dumps(line.events) + server.records[0].model_dump_json()
    assert server.model.prompts[-1][2] == ("assistant", REPLY)
    assert server.records[0].think == "speak-first"
    assert len(STEPS) < server.records[0].thought_tokens < server.records[0].output_tokens


async def test_thoughts_come_with_their_time_after_the_callers_turn(line):
    line.reads_thoughts = True
    await line.update(mindpace={"think": "full", "thoughts": True})
    await line.speak(tones("penguins 2"))
    done = await line.until("response.done")
    thoughts = line.of(THOUGHT)
    assert "".join(event["delta"] for event in thoughts).strip() == STEPS
    assert {event["response_id"] for event in thoughts} == {done["response"]["id"]}
    assert line.kinds().index("response.created") < line.kinds().index(THOUGHT)
    times = [event["at_ms"] for event in thoughts]
    assert times == sorted(times)
    assert 0 < times[0] < times[-1] < done["mindpace"]["first_packet_ms"]
    assert said(done["response"]) == REPLY


async def test_one_response_may_think_differently(server, line):
    line.reads_thoughts = True
    assert said(await line.write("eggs", mindpace={"think": "full", "thoughts": True})) == REPLY
    count = len(line.of(THOUGHT))
    assert said(await line.write("eggs")) == "No idea."
    assert len(line.of(THOUGHT)) == count > 0
    await line.send("response.create", response={"mindpace": {"think": "hard"}})
    assert (await line.until("error"))["error"]["param"] == "response.mindpace.think"
    assert [record.think for record in server.records] == ["full", "off"]
