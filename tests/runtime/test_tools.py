"""Function calling, over a real socket."""

import asyncio
import json
import threading

import pytest

from mindpace.core.conversation import NO_RESULT
from tests.line import PATIENCE, said
from tests.scripted import tones

TAXI = {
    "type": "function",
    "name": "order_taxi",
    "description": "Order a taxi.",
    "parameters": {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]},
}
TIME = {"type": "function", "name": "get_time", "description": "", "parameters": {}}
ARGUMENTS = '{"to": "the station"}'
ORDER = f'<tool_call>\n{{"name": "order_taxi", "arguments": {ARGUMENTS}}}\n</tool_call>'
ASK_TIME = '<tool_call>\n{"name": "get_time", "arguments": {}}\n</tool_call>'
LONG = "one two three four five six seven eight nine ten eleven twelve. " * 5
CALLED = "response.function_call_arguments.done"
CALL_EVENTS = [
    "response.output_item.added",
    "conversation.item.added",
    "response.function_call_arguments.delta",
    CALLED,
    "conversation.item.done",
    "response.output_item.done",
]


@pytest.fixture(autouse=True)
async def taxi_service(server, line):
    server.model.reply = lambda asked: ORDER if asked == "taxi" else "Fine."
    await line.update(tools=[TAXI, TIME])


def since_created(line):
    kinds = line.kinds()
    return kinds[len(kinds) - kinds[::-1].index("response.created") :]


async def order(line):
    (call,) = (await line.ask("taxi"))["output"]
    return call


async def refusal(line):
    return (await line.until("error"))["error"]


async def test_tools_and_the_choice_are_echoed_and_kept(line):
    named = {"type": "function", "name": "get_time"}
    assert (await line.update(tool_choice=named))["tool_choice"] == named
    session = await line.update(tool_choice="none", instructions="Hi.")
    assert (session["tools"], session["tool_choice"]) == ([TAXI, TIME], "none")
    (bare,) = (await line.update(tools=[{"name": "ping", "description": None, "strict": True}]))["tools"]
    assert bare == TIME | {"name": "ping", "parameters": {"type": "object", "properties": {}}}


@pytest.mark.parametrize("modality", ["audio", "text"])
async def test_a_call_its_result_and_the_reply(server, line, modality):
    response = await line.ask("taxi", output_modalities=[modality])
    assert since_created(line) == [*CALL_EVENTS, "response.done"]
    (call,) = response["output"]
    assert response["status"] == call["status"] == "completed"
    assert (call["type"], call["name"], call["arguments"]) == ("function_call", "order_taxi", ARGUMENTS)
    assert line.of("conversation.item.added")[-1]["item"] == call | {"status": "in_progress", "arguments": ""}
    assert [line.of(CALLED)[0][key] for key in ("call_id", "item_id")] == [call["call_id"], call["id"]]

    await line.answer(call["call_id"], "5 minutes")
    await line.send("response.create")
    assert said(await line.response()) == "Fine."
    (system, *history) = server.model.prompts[-1]
    assert "order_taxi(to: string) Order a taxi." in system[1]
    assert history == [("user", "taxi"), ("assistant", ORDER), ("tool", "5 minutes")]
    assert server.records[0].calls == ["order_taxi"]
    assert server.voice.said == ["Fine."]


async def test_an_ordinary_reply_has_the_same_events_with_and_without_tools(line):
    await line.write("hello")
    with_tools = since_created(line)
    await line.write("hello", tool_choice="none")
    assert since_created(line) == with_tools
    assert with_tools[:3] == [*CALL_EVENTS[:2], "response.content_part.added"]


async def test_words_then_several_calls(server, line):
    server.model.reply = f"One moment.{ORDER}{ASK_TIME}"
    response = await line.ask("both")
    assert said(response) == "One moment."
    assert [item.get("name") for item in response["output"]] == [None, "order_taxi", "get_time"]
    assert line.kinds()[-14:] == ["response.output_item.done", *CALL_EVENTS, *CALL_EVENTS, "response.done"]
    assert [event["output_index"] for event in line.of(CALLED)] == [1, 2]
    assert len({event["call_id"] for event in line.of(CALLED)}) == 2
    added = line.of("conversation.item.added")
    assert [event["previous_item_id"] for event in added[1:]] == [event["item"]["id"] for event in added[:-1]]


async def test_the_choice_overrules_the_model(server, line):
    server.model.reply = ASK_TIME
    response = await line.write("hello", tool_choice="none")
    assert [item["type"] for item in response["output"]] == ["message"]
    assert server.model.prompts[-1][0] == ("system", "Be brief.")

    server.model.reply = "x" * len(ASK_TIME)
    for choice, tools in [({"type": "function", "name": "get_time"}, None), ("required", [TIME])]:
        response = await line.write("hello", tool_choice=choice, tools=tools)
        assert [(item["name"], item["arguments"]) for item in response["output"]] == [("get_time", "{}")]
    assert (await line.update())["tools"] == [TAXI, TIME]


async def test_half_a_call_is_no_call(line):
    response = await line.ask("taxi", max_output_tokens=50)
    assert (response["status"], response["output"]) == ("incomplete", [])


@pytest.mark.parametrize("answered_first", [False, True])
async def test_an_interruption_around_the_result_neither_loses_nor_doubles_the_call(server, line, answered_first):
    server.model.reply = lambda asked: {"station.": ORDER, "booked": LONG}.get(asked, "Fine.")
    await line.speak(tones("station 2"))
    (call,) = (await line.response())["output"]
    if answered_first:
        await line.answer(call["call_id"], "booked")
        await line.send("response.create")
        await line.hear(0.3)
        await line.speak(tones("stop 2"))
        assert (await line.response())["status"] == "cancelled"
    else:
        await line.speak(tones("stop"))
        await line.until("input_audio_buffer.speech_started")
        await line.answer(call["call_id"], "booked")
        await line.speak(tones("2"))
    assert said(await line.response()) == "Fine."
    history = server.model.prompts[-1][1:]
    assert history[:3] == [("user", "station."), ("assistant", ORDER), ("tool", "booked")]
    assert history[-1] == ("user", "stop.")
    assert str(history).count("order_taxi") == str(history).count("booked") == len(line.of(CALLED)) == 1


async def test_a_result_that_comes_after_another_exchange_is_still_answered(server, line):
    call = await order(line)
    await line.write("hello")
    assert server.model.prompts[-1][2:] == [("assistant", ORDER), ("tool", NO_RESULT), ("user", "hello")]
    await line.answer(call["call_id"], "booked")
    await line.send("response.create")
    await line.response()
    assert server.model.prompts[-1][1:] == [("user", "taxi hello"), ("assistant", f"Fine.{ORDER}"), ("tool", "booked")]


async def test_a_call_is_not_made_again_until_it_has_its_result(server, line):
    server.model.reply = ORDER
    call = await order(line)
    assert (await line.ask("taxi"))["output"] == []
    await line.answer(call["call_id"], "booked")
    assert (await order(line))["call_id"] != call["call_id"]
    assert len((await line.ask("taxi", tool_choice="required"))["output"]) == 1


async def test_a_call_prepared_in_a_pause_is_dropped_if_the_caller_goes_on(server, line):
    server.model.reply = lambda asked: ORDER if asked == "station." else "Fine."
    prepared = threading.Event()
    server.model.before = lambda written: written == ORDER and prepared.set()
    await line.detect({"type": "server_vad", "silence_duration_ms": 2000})
    await line.speak(tones("station 0.5"))
    async with asyncio.timeout(PATIENCE):
        while not await asyncio.to_thread(prepared.wait, 0.2):
            await line.append(b"")  # A turn ends if its audio stops coming.
    await line.speak(tones("stop 3"))
    assert said(await line.response()) == "Fine."
    assert "function_call" not in json.dumps(line.events)


async def test_a_cancelled_reply_makes_none_of_its_calls(server, line):
    written = threading.Event()
    reply = f"{LONG[:64]}{ORDER}"
    server.model.reply = lambda asked: reply if asked == "taxi" else "Fine."
    server.model.before = lambda text: text == reply and written.set()
    await line.start("taxi")
    assert await asyncio.to_thread(written.wait, PATIENCE)
    await line.send("response.cancel")
    assert [item["type"] for item in (await line.response())["output"]] == ["message"]
    await line.write("hello")
    assert "order_taxi" not in str(server.model.prompts[-1][1:])
    assert "function_call" not in json.dumps(line.events)


async def test_a_failed_reply_makes_none_of_its_calls(server, line):
    server.model.reply = f"One moment.{ORDER}"
    server.model.before = lambda written: written.endswith("</tool_call>") and 1 / 0
    response = await line.ask("taxi")
    assert response["status"] == "failed"
    assert "function_call" not in json.dumps(line.events)
    server.model.reply, server.model.before = ORDER, lambda written: None
    assert (await order(line))["arguments"] == ARGUMENTS


async def test_a_reply_stays_before_what_was_added_while_it_was_written(server, line):
    added = threading.Event()
    server.model.before = lambda written: added.wait(PATIENCE)
    await line.start("hello", output_modalities=["text"])
    await line.add("later")
    await line.settle()
    added.set()
    await line.response()
    await line.write("still")
    assert server.model.prompts[-1][1:] == [("user", "hello"), ("assistant", "Fine."), ("user", "later still")]


@pytest.mark.parametrize(("sound", "calls"), [("stop", 0), ("(cough)", 1)])
async def test_a_call_waits_while_the_caller_may_be_taking_it_back(server, line, sound, calls):
    overlapping, written = threading.Event(), threading.Event()

    def before(text):
        if text == ORDER:
            overlapping.wait(PATIENCE)
            written.set()

    server.model.before = before
    await line.start("taxi")
    await line.speak(tones(sound)[:2880])
    await line.settle()
    overlapping.set()
    assert await asyncio.to_thread(written.wait, PATIENCE)
    await asyncio.sleep(0.1)
    await line.settle()
    assert not line.of(CALLED)
    await line.speak(tones(f"{sound} 2")[2880:])
    assert len((await line.response())["output"]) == len(line.of(CALLED)) == calls


async def test_a_history_is_replayed_retrieved_and_deleted(server, line):
    call = {"id": "a", "type": "function_call", "call_id": "old", "name": "order_taxi", "arguments": ARGUMENTS}
    result = {"id": "b", "type": "function_call_output", "call_id": "old", "output": "booked"}
    await line.add("taxi")
    for item in (call, result):
        await line.send("conversation.item.create", item=item)
        await line.send("conversation.item.retrieve", item_id=item["id"])
        assert (await line.until("conversation.item.retrieved"))["item"].items() >= item.items()
    pair = [("assistant", ORDER), ("tool", "booked")]
    await line.write("hello")
    assert server.model.prompts[-1][2:4] == pair

    await line.write("aside", conversation="none", input=[{"type": "item_reference", "id": "a"}, result])
    assert server.model.prompts[-1][1:] == pair
    await line.send("conversation.item.delete", item_id="a")
    await line.write("again")
    assert "booked" not in str(server.model.prompts[-1])


async def test_a_wrong_or_second_result_is_refused(server, line):
    call = await order(line)
    await line.answer(call["call_id"], "booked")
    await line.answer(call["call_id"], "booked twice")
    assert (await refusal(line))["code"] == "duplicate_tool_call_output"
    await line.answer("nope", "booked")
    assert "no call 'nope'" in (await refusal(line))["message"]
    await line.send("conversation.item.create", item=call | {"id": "other"})
    assert (await refusal(line))["code"] == "duplicate_tool_call_id"
    await line.send("conversation.item.create", item=call | {"call_id": "other", "arguments": "[1"})
    assert (await refusal(line))["param"] == "item.arguments"
    await line.send("conversation.item.truncate", item_id=call["id"], content_index=0, audio_end_ms=0)
    assert (await refusal(line))["code"] == "unsupported_content_type"
    await line.write("hello")
    assert server.model.prompts[-1][2:] == [("assistant", ORDER), ("tool", "booked"), ("user", "hello")]


async def test_bad_tools_are_refused_and_change_nothing(line):
    deep = json.loads('{"items": ' * 40 + "{}" + "}" * 40)
    chain = {str(link): {"items": {"$ref": f"#/$defs/{link + 1}"}} for link in range(1400)} | {"1400": {}}
    for settings, cause in [
        ({"tools": [TAXI, TAXI]}, "two tools are named 'order_taxi'"),
        ({"tools": [{"name": "two words"}]}, "tools.0.name"),
        ({"tools": [{"type": "mcp", "server_label": "x"}]}, "tools.0.type"),
        ({"tools": [{"name": f"f{number}"} for number in range(129)]}, "at most 128"),
        ({"tools": [TAXI | {"description": "x" * 64_000}]}, "at most 64000"),
        ({"tools": [TAXI | {"parameters": deep}]}, "at most 32 deep"),
        ({"tools": [TAXI | {"parameters": {"properties": {"to": chain["0"]}, "$defs": chain}}]}, "references times"),
        ({"tools": [TAXI | {"parameters": {"type": "array"}}]}, 'must be "object"'),
        ({"tools": [TIME, TAXI | {"parameters": {"not": {}}}]}, "'order_taxi' cannot be enforced"),
        ({"tool_choice": {"type": "function", "name": "fly"}}, "no tool named 'fly'"),
        ({"tool_choice": "sometimes"}, ".tool_choice: Input should be 'auto'"),
    ]:
        await line.send("session.update", session={"type": "realtime", **settings})
        assert cause in (await refusal(line))["message"]
        await line.send("response.create", response=settings)
        assert cause in (await refusal(line))["message"]
    await line.send("response.create", response={"tools": [], "tool_choice": "required"})
    assert "there are no tools" in (await refusal(line))["message"]
    assert (await order(line))["name"] == "order_taxi"
