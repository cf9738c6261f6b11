import asyncio
import json
import re
from datetime import date
from functools import partial
from pathlib import Path

import pytest

from mindpace.clients.events import FunctionCall, ReplyText, ReplyThought, ServerError
from mindpace.clients.functions import Function
from mindpace.clients.realtime import connect
from mindpace.errors import MindpaceError
from tests.clients.test_realtime import until_done
from tests.scripted import scripted_server, thinker


def calling(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def weekday(day: date) -> dict[str, str]:
    """Name the day of the week."""
    return {"weekday": f"{day:%A}"}


async def book(seats: int = 1) -> str:
    raise LookupError(f"{seats} seats are not free")


@pytest.fixture
def server():
    with scripted_server() as scripted:
        yield scripted


async def ask(call, text):
    await call.send_text(text)
    await call.create_response(output_modalities=["text"])
    return await until_done(call)


async def test_python_functions_are_offered_and_run(server):
    both = calling("weekday", day="2030-01-01") + calling("book", seats=3)
    server.model.reply = lambda asked: both if asked == "go" else "Done."
    async with connect(f"http://{server.url}") as call:
        await call.configure(tools=[weekday, book])
        events = await ask(call, "go")
        assert events[-1].calls == tuple(event for event in events if isinstance(event, FunctionCall))
        await call.answer(events[-1].calls)
        assert (await until_done(call))[-1].calls == ()
    system, *history = server.model.prompts[-1]
    assert system[1].endswith("weekday(day: string) Name the day of the week.\nbook(seats?: integer)")
    results = [json.loads(text) for role, text in history if role == "tool"]
    assert results == [{"weekday": "Tuesday"}, {"error": "LookupError: 3 seats are not free"}]


async def test_results_are_spoken_after_a_reply_that_started_meanwhile(server):
    replies = {"go": calling("slow"), "Hello?": "Still here, and working on it.", "found": "I found it."}
    server.model.reply = replies.get
    async with connect(f"http://{server.url}") as call:

        async def slow() -> str:
            await call.send_text("Hello?")
            await call.create_response()
            return "found"

        await call.configure(tools=[slow])
        await call.answer((await ask(call, "go"))[-1].calls)
        async with asyncio.timeout(60):
            events = [*await until_done(call), *await until_done(call)]
    assert any(event.raw["type"] == "error" for event in events)
    assert not any(isinstance(event, ServerError) for event in events)
    assert "".join(event.text for event in events if isinstance(event, ReplyText)).endswith("I found it.")


@pytest.mark.parametrize(
    "result", ["x" * 32_001, [[]] * 10_500, b"\xff", "\udcff"], ids=["long", "many", "bytes", "surrogate"]
)
async def test_a_result_that_cannot_be_sent_becomes_an_error_and_later_calls_run(server, result):
    def fetch():
        return result

    both = calling("fetch") + calling("weekday", day="2030-01-01")
    server.model.reply = lambda asked: both if asked == "go" else "Done."
    async with connect(f"http://{server.url}") as call:
        await call.configure(tools=[fetch, weekday])
        await call.answer((await ask(call, "go"))[-1].calls)
        assert not any(isinstance(event, ServerError) for event in await until_done(call))
    first, second = (json.loads(text) for role, text in server.model.prompts[-1] if role == "tool")
    assert first["error"].startswith("The function ran, but") and second == {"weekday": "Tuesday"}


async def test_a_partial_or_a_callable_object_is_a_tool_and_what_is_bound_stays_hidden():
    async def pay(bank: asyncio.Event, account: str, amount: "int") -> str:
        """Pay it."""
        return f"{amount} from {account}"

    class Double:
        def __call__(self, number: int) -> int:
            return 2 * number

    function = Function(partial(pay, asyncio.Event(), account="mine"))
    assert (function.name, function.tool["description"]) == ("pay", "Pay it.")
    assert list(function.tool["parameters"]["properties"]) == ["amount"]
    assert await function.run('{"amount": "3"}') == "3 from mine"
    assert "error" in json.loads(await function.run('{"amount": 3, "account": "yours"}'))
    assert await Function(Double()).run('{"number": 4}') == "8"


async def test_a_described_tool_is_answered_by_hand(server):
    server.model.reply = lambda asked: calling("ping") if asked == "go" else f"Got {asked}."
    async with connect(f"http://{server.url}") as call:
        await call.configure(tools=[{"name": "ping"}])
        (ping,) = (await ask(call, "go"))[-1].calls
        with pytest.raises(MindpaceError, match="'ping' was not offered as a Python function"):
            await call.answer([ping])
        await call.send_result(ping.call_id, "pong")
        await call.create_response(output_modalities=["text"])
        assert "".join(event.text for event in await until_done(call) if isinstance(event, ReplyText)) == "Got pong."


async def test_a_function_without_a_schema_is_refused(server):
    def wait(event: asyncio.Event): ...

    async with connect(f"http://{server.url}") as call:
        with pytest.raises(MindpaceError, match="parameters of wait have no JSON Schema"):
            await call.configure(tools=[wait])


async def test_thoughts_are_events_of_their_own(server):
    server.model.reply = thinker("2 + 2 = 4", "Add them.", "It is 4.")
    async with connect(f"http://{server.url}") as call:
        await call.configure(think="full", thoughts=True)
        events = await ask(call, "sum")
    assert "".join(event.text for event in events if isinstance(event, ReplyThought)) == "2 + 2 = 4\n"
    assert "".join(event.text for event in events if isinstance(event, ReplyText)) == "Add them. It is 4."


def test_the_manuals_example_runs(server, capsys):
    manual = (Path(__file__).parents[2] / "docs/clients.md").read_text()
    example = re.search(r"### Tools\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    server.model.reply = lambda asked: calling("get_weather", city="Oslo") if "?" in asked else "It is raining."
    exec(example.replace("127.0.0.1:8000", server.url), {})
    assert capsys.readouterr().out == "It is raining."
    assert server.model.prompts[-1][-1] == ("tool", '{"city":"Oslo","sky":"rain","celsius":12}')
