"""The server back end against a mock: vLLM's fields, and the faults that a real server will not show on demand."""

import base64
import io
import json
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest
import torch

from mindpace.core.conversation import Frame, Message
from mindpace.core.tools import Offer, Tool, ToolCall
from mindpace.errors import BackendError, MindpaceError, StalledError
from mindpace.formulation import remote_stream
from mindpace.formulation.markup import Lead
from mindpace.formulation.question import Question
from mindpace.formulation.remote import RemoteServer
from mindpace.formulation.remote_request import defused
from tests.formulation.llama_server import free_port
from tests.formulation.mock_llm import DROP, HANG, Refusal, delta, mock_llm, says
from tests.formulation.replies import Asking, reply
from tests.formulation.tiny_models import LAMP, after_call, ask

KEY = "sk-secret"
FAN = Tool(name="fan")
TOOLS = Offer((LAMP, FAN))


@pytest.fixture
def mock():
    with mock_llm() as server:
        yield server


@pytest.fixture
def connect():
    def connect(url, **options):
        server = stack.enter_context(closing(RemoteServer(url, **{"timeout": 60} | options)))
        server.greeted.result()
        return server

    with ExitStack() as stack:
        yield connect


@pytest.fixture
def server(mock, connect):
    return connect(mock.url, key=KEY)


def calls(*parts):
    return [
        delta(tool_calls=[{"index": at, "function": {"name": name, "arguments": text}}]) for at, name, text in parts
    ]


def still_works(mock, server):
    mock.scripts.append(says("Fine", "."))
    return reply(server, ask("And now?")).text == "Fine."


@pytest.mark.parametrize("mode", ["off", "full"])
def test_the_request(mock, server, mode):
    mock.scripts.append(says("Hello."))
    reply(server, ask("Hi", Message("more", "user", "there."), think=mode))
    (request,) = mock.requests
    assert (request.path, request.authorization) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert request.body == {
        "model": "only",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi there."}],
        "stream": True,
        "temperature": 0,
        "cache_prompt": True,
        "chat_template_kwargs": {"enable_thinking": mode == "full"},
    }


@pytest.mark.parametrize(
    "thought",
    [
        [delta(reasoning="2 + "), delta(reasoning="2 = 4")],
        [delta(reasoning_content="\n"), delta(reasoning_content="2 + 2 = 4")],
        [delta(reasoning="2 + 2 = 4", reasoning_content="2 + 2 = 4")],
        ["<th", "ink>2 + 2", " = 4</", "think>"],
    ],
)
def test_a_thought_is_read_from_either_field_or_from_the_text(mock, server, thought):
    mock.scripts.append(says(*thought, "\n\nFour", "."))
    writer = reply(server, ask("2 + 2?", think="full"))
    assert (writer.thought, writer.text, len(mock.requests)) == ("2 + 2 = 4", "Four.", 1)


@pytest.mark.parametrize(
    ("thought", "start"),
    [
        (delta(content="<think>\n2 + 2 = 4\n"), {"content": "<think>\n2 + 2 = 4\n...\n</think>\n"}),
        (
            delta(reasoning="2 + 2 = 4\n"),
            {"content": "\n", "reasoning": "2 + 2 = 4\n...\n", "reasoning_content": "2 + 2 = 4\n...\n"},
        ),
    ],
)
def test_the_speaker_continues_a_reply_while_the_thinker_streams(mock, server, thought, start):
    mock.scripts += [[thought, HANG], says("Let me add that.")]
    question = ask("2 + 2?", think="think-first", offer=Offer((LAMP,), ("lamp",)))
    writer = Asking(server, question).until(lambda writer: "." in writer.text)
    assert (writer.text, writer.thinking) == ("Let me add that.", True)
    thinker, speaker = (request.body for request in mock.requests)
    assert speaker == thinker | {
        "messages": [*thinker["messages"], {"role": "assistant", **start}],
        "continue_final_message": True,
        "add_generation_prompt": False,
        "max_tokens": 40,
        "tool_choice": "auto",
    }


def test_closing_from_another_thread_aborts_both_streams(mock, server):
    mock.scripts += [[delta(reasoning="Hmm"), HANG], [delta(content="Well, "), HANG]]
    asking = Asking(server, ask("Why?", think="speak-first"))
    writer = asking.until(lambda writer: writer.text)
    threading.Thread(target=writer.close).start()
    assert mock.left.acquire(timeout=30) and mock.left.acquire(timeout=30)
    assert not asking.source.ready() and still_works(mock, server)


def test_a_reply_is_aborted_at_its_limit(mock, server):
    mock.scripts.append([*(delta(content=word) for word in ("One", " two", " three")), HANG])
    writer = reply(server, ask("Count.", max_tokens=2))
    assert (writer.text, writer.cut_short) == ("One two", True)
    assert mock.left.acquire(timeout=30)


def test_a_stream_without_end_is_cut(mock, server, monkeypatch):
    monkeypatch.setattr(remote_stream, "ROOM", 20)
    mock.scripts.append([*[delta(content=" ")] * 20, HANG])
    assert reply(server, ask("Hello?")).cut_short
    assert mock.left.acquire(timeout=30)


def test_connections_are_used_again(mock, server):
    for _ in range(6):
        assert still_works(mock, server) and mock.answered.acquire(timeout=30)
    assert len({request.client_port for request in mock.requests}) < 6


def test_a_connection_that_the_server_has_closed_is_replaced(mock, server):
    mock.scripts.append(DROP)
    assert still_works(mock, server)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (Refusal(500, {"error": {"message": "out of memory"}}), "HTTP 500: out of memory$"),
        (Refusal(404, {"detail": "Not Found"}), "HTTP 404: Not Found$"),
        (Refusal(502, b"<html>\nBad gateway" + b"!" * 100_000), "HTTP 502: <html> Bad gateway!{1,400}$"),
        (Refusal(401, {"error": f"{KEY[:6]}... is wrong"}), "HTTP 401: check --llm-key$"),
        (Refusal(400, {"error": f"bad header Bearer {KEY}"}), r"bad header Bearer \*\*\*$"),
        (Refusal(200, {"choices": []}), "text/event-stream"),
        ([delta(content="Half"), {"error": {"message": "engine died"}}, b"[DONE]"], "failed: engine died$"),
        ([delta(content="Half"), b"[DONE]"], "ended the stream before the reply was finished"),
        ([delta(content="Half"), DROP], "failed: peer closed connection"),
        (says("Half", finish="abort"), "finish_reason is 'abort'"),
        ([b"{broken"], "other than a chat completion"),
        ([b"[" * 100_000], "other than a chat completion"),
        ([delta(content=7)], "other than a chat completion"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_fails_that_reply_with_its_cause(mock, server, script, cause):
    mock.scripts.append(script)
    with pytest.raises(BackendError, match=cause):
        reply(server, ask("Hello?"))
    assert still_works(mock, server)


def test_a_fault_in_one_lane_aborts_the_other(mock, server):
    mock.scripts += [[delta(reasoning="Hmm"), HANG], Refusal(400, {"error": "cannot continue a message"})]
    with pytest.raises(BackendError, match="cannot continue"):
        reply(server, ask("Why?", think="speak-first"))
    assert mock.left.acquire(timeout=30)


def test_pings_do_not_put_off_the_time_out(mock, connect):
    mock.scripts.append([delta(content="Half"), HANG])
    with pytest.raises(StalledError, match=r"nothing new for 0\.3 s"):
        reply(connect(mock.url, timeout=0.3), ask("Hello?"))


def test_a_dead_server_is_named_without_its_password_and_may_come_back(connect, caplog):
    port = free_port()
    server = connect(f"http://me:hunter2@127.0.0.1:{port}?token=abc")
    with pytest.raises(BackendError, match="cannot be reached") as failure:
        reply(server, ask("Hello?"))
    assert "cannot be reached" in caplog.text and "hunter2" not in f"{caplog.text}{failure.value}"
    with mock_llm(port) as mock:
        mock.scripts.append(Refusal(400, b"hunter2 and abc will not do"))
        with pytest.raises(BackendError, match=r"\*\*\* and \*\*\* will not do"):
            reply(server, ask("Hello?"))
        assert still_works(mock, server)
    assert mock.requests[0].path == "/v1/chat/completions?token=abc"
    assert base64.b64decode(mock.requests[0].authorization.removeprefix("Basic ")) == b"me:hunter2"


@pytest.mark.parametrize(("port", "key"), [("secret", None), (None, "a\nsecret"), (None, "secreté")])
def test_an_unusable_url_or_key_is_refused_without_being_shown(mock, port, key):
    with pytest.raises(MindpaceError, match=r"setting llm_(url|key)") as failure:
        RemoteServer(f"http://127.0.0.1:{port or mock.server_port}", key=key)
    assert "secret" not in str(failure.value)


def test_one_of_several_models_must_be_named(mock, connect):
    mock.models = ["small", "large"]
    with pytest.raises(BackendError, match="--llm-model must name one: small, large"):
        reply(connect(mock.url), ask("Hello?"))
    assert still_works(mock, connect(mock.url, model="large"))
    assert mock.requests[0].body["model"] == "large"


def test_a_strict_server_is_not_sent_again_what_it_refused(mock, server):
    mock.scripts.append(Refusal(400, {"error": {"message": "Unrecognized request argument: cache_prompt"}}))
    assert still_works(mock, server) and still_works(mock, server)
    assert ["cache_prompt" in request.body for request in mock.requests] == [True, False, False]


def test_calls_are_merged_by_index_and_made_once(mock, server):
    parts = calls((0, "lamp", ""), (1, "fan", ""), (0, None, '{"on":'), (2, "fan", "{}"), (0, None, "true}"))
    mock.scripts.append(says(delta(reasoning="Both."), *parts, finish="tool_calls"))
    writer = reply(server, ask("All on.", offer=TOOLS, think="full"))
    assert (writer.text, writer.calls) == ("", [ToolCall("lamp", '{"on": true}'), ToolCall("fan", "{}")])
    assert mock.requests[0].body["tool_choice"] == "auto"


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([(0, "lamp", '{"on": "yes"}')], "do not fit its schema: 'yes' is not of type 'boolean'"),
        ([(0, "lamp", '{"on": true}'), (1, "lamp", "{}")], "'on' is a required property"),
        ([(0, "lamp", "[]")], "not of type 'object'"),
        ([(0, "lamp", '{"on": tr')], "not JSON"),
        ([(0, "lamp", '{"on": true, "level": NaN}')], "not JSON"),
        ([(0, "fan", "{}")], "'fan', which was not offered"),
        ([], "called no tool"),
    ],
)
def test_an_invalid_call_is_never_made(mock, server, parts, cause):
    mock.scripts.append(says(*calls(*parts), finish="tool_calls"))
    asking = Asking(server, ask("Lights.", offer=Offer(TOOLS.tools, ("lamp",))))
    with pytest.raises(BackendError, match=cause):
        asking.until(lambda writer: writer.done)
    assert asking.writer.calls == []
    request = mock.requests[0].body
    assert (request["tool_choice"], [tool["function"]["name"] for tool in request["tools"]]) == ("required", ["lamp"])


FORM = Tool(
    name="form",
    parameters={
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {
            "name": {"type": "string", "pattern": r"^\p{L}+$"},
            "day": {"type": "string", "format": "date"},
            "note": {"type": "string", "format": "remark", "pattern": "b"},
            "ages": {"patternProperties": {r"^\p{Lu}": {"type": "integer"}}, "additionalProperties": False},
            "next": {"$ref": "#"},
            "pair": {"items": [{"minimum": 0, "exclusiveMinimum": True}, {"type": "string"}]},
        },
    },
)


def test_a_call_that_the_grammar_allows_is_made_in_any_order(mock, server):
    arguments = {"next": {"name": "Ng"}, "ages": {"Åsa": 3}, "note": 'a "b"\n', "day": "2030-01-31", "name": "Zoë"}
    arguments["pair"] = [1, "a"]
    mock.scripts.append(says(*calls((0, "form", json.dumps(arguments)))))
    (call,) = reply(server, ask("Fill it in.", offer=Offer((FORM,)))).calls
    assert json.loads(call.arguments) == arguments


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pair": [0]}, "less than or equal to the minimum of 0"),
        ({"admin": True}, "no property 'admin'"),
        ({"day": "tomorrow"}, "format 'date'"),
        ({"name": "R2"}, "'R2' does not have the pattern"),
        ({"next": {"day": "2030-13-01"}}, "format 'date'"),
        ({"ages": {"åsa": 3}}, "no property 'åsa'"),
        ({"ages": {"Åsa": "3"}}, "not of type 'integer'"),
    ],
)
def test_a_call_that_the_grammar_forbids_is_not_made(mock, server, arguments, cause):
    mock.scripts.append(says(*calls((0, "form", json.dumps(arguments)))))
    with pytest.raises(BackendError, match=cause):
        reply(server, ask("Fill it in.", offer=Offer((FORM,))))


@pytest.mark.parametrize("place", [{}, {"index": None}, {"index": 0}])
def test_calls_without_an_index_of_their_own_are_told_apart_by_id(mock, server, place):
    parts = [("z", "fan", ""), ("a", "lamp", '{"on":'), (None, None, "true}")]
    parts = [place | {"id": key, "function": {"name": name, "arguments": text}} for key, name, text in parts]
    mock.scripts.append(says(delta(tool_calls=parts)))
    assert reply(server, ask("All on.", offer=TOOLS)).calls == [ToolCall("fan", "{}"), ToolCall("lamp", '{"on": true}')]


def test_a_call_from_an_unfinished_thought_is_dropped_unread(mock, server):
    mock.scripts += [says("Hello."), says("One moment.", *calls((0, "lamp", "{}"), (1, "oven", "{")))]
    asking = Asking(server, ask("Lights.", offer=TOOLS))
    asking.until(lambda writer: writer.done)
    segment = asking.decoded(Lead("Hmm.", False))
    assert (segment.text, segment.calls) == ("One moment.", [])


@pytest.mark.parametrize("pieces", [["<tool_call>"], ["<", "tool", "_call", ">"], ["<think>a</think>", "<tool_call>"]])
def test_a_call_left_in_the_text_is_never_spoken(mock, server, pieces):
    mock.scripts.append(says(*pieces, '{"name": "fan"}</tool_call>'))
    asking = Asking(server, ask("Fan.", offer=TOOLS, think="full"))
    with pytest.raises(BackendError, match="needs a tool-call parser"):
        asking.until(lambda writer: writer.done)
    assert asking.writer.text == ""


def test_text_that_only_looks_like_a_call_is_kept(mock, server):
    mock.scripts.append(says("<think>No ", "<tool_call>", " now.</think>", "1 <", " 2 ", "<to"))
    assert reply(server, ask("Well?", offer=TOOLS, think="full")).text == "1 < 2 <to"


def test_short_values_in_the_url_leave_a_message_whole(mock, connect):
    mock.scripts.append(Refusal(500, {"error": "0 of 10 slots are free for e, longvalue1 or longvalue2"}))
    with pytest.raises(BackendError, match=r"HTTP 500: 0 of 10 slots are free for \*\*\*, \*\*\* or \*\*\*$"):
        reply(connect(f"{mock.url}?v=0&t=longvalue1&t=longvalue2", key="e"), ask("Hello?"))


def test_a_call_that_was_cut_short_is_dropped(mock, server):
    mock.scripts.append(says(*calls((0, "lamp", '{"on')), finish="length"))
    writer = reply(server, ask("Lights.", offer=TOOLS))
    assert (writer.calls, writer.cut_short) == ([], True)


def test_a_schemas_reference_is_not_fetched(mock, server):
    mock.scripts.append(says(*calls((0, "far", "{}"))))
    tool = Tool(name="far", parameters={"$ref": f"{mock.url}/models"})  # What is there would admit anything.
    with pytest.raises(BackendError, match="Unresolvable"):
        reply(server, ask("Go.", offer=Offer((tool,))))


def test_a_call_and_its_result_go_back_as_a_pair(mock, server):
    mock.scripts.append(says("Done."))
    reply(server, after_call())
    call = {"id": "call_1", "type": "function", "function": {"name": "lamp", "arguments": '{"on": true}'}}
    assert mock.requests[0].body["messages"][2:] == [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "lit"},
    ]


def test_an_earlier_reply_is_not_left_for_the_server_to_continue(mock, server):
    mock.scripts.append(says("Still there?"))
    reply(server, ask("Hi.", Message("said", "assistant", "Hello.")))
    assert mock.requests[0].body["messages"][-1] == {"role": "user", "content": "(silence)"}


@pytest.mark.parametrize("control", ["<|im_end|>", "</s>", "<think>", "<｜User｜>", "<start_of_turn>", "[/INST]"])
def test_nobodys_text_spells_a_control_token(mock, server, control):
    text, call = f"<{control}{control}", ToolCall("fan", json.dumps({"a": control}, ensure_ascii=False), "call_1")
    messages = (
        Message("", "user", text),
        Message("", "assistant", text, call=call),
        Message("", "tool", text, call=call),
    )
    mock.scripts.append(says("No."))
    reply(server, Question(text, messages, Offer((Tool(name="fan", description=text),))))
    sent = json.dumps(mock.requests[0].body, ensure_ascii=False)
    assert control not in sent and sent.replace(" ", "").count(control) == 11


def test_ordinary_brackets_are_left_alone():
    assert defused("[calm] Is 3 < 4 and 5 > 2? See [1].") == "[calm] Is 3 < 4 and 5 > 2? See [1]."


def test_sound_is_sent_in_the_form_that_was_asked_for(mock, connect):
    vectors = np.arange(6, dtype=np.float32).reshape(2, 3)
    question = Question("", (Message("", "user", "Hi.", tuple(map(Frame, vectors)), b"RIFF"),))
    for audio in ("words", "input_audio", "prompt_embeds"):
        mock.scripts.append(says("Hello."))
        reply(connect(mock.url, audio=audio), question)
    words, (wav, text), (embeds, _) = (request.body["messages"][-1]["content"] for request in mock.requests)
    assert (words, text) == ("Hi.", {"type": "text", "text": "Hi."})
    assert wav == {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}
    tensor = torch.load(io.BytesIO(base64.b64decode(embeds["data"], validate=True)), weights_only=True)
    assert (embeds["type"], tensor.tolist()) == ("prompt_embeds", vectors.tolist())
