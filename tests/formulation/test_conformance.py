"""What every language-model back end must do, shown on one model that knows its replies by heart."""

from contextlib import closing

import httpx2
import pytest

from mindpace.core.tools import Offer
from mindpace.errors import BackendError
from mindpace.formulation.checkpoint import find
from mindpace.formulation.markup import Lead
from mindpace.formulation.merge import merge
from mindpace.formulation.remote import RemoteServer
from mindpace.formulation.remote_request import body
from tests.formulation import tiny_models as tiny
from tests.formulation.llama_server import KEY, llama_server
from tests.formulation.replies import Asking, Local, reply
from tests.formulation.tiny_models import ANSWER, GREETING, HELLO, OPENING, PROBLEM, ask

THOUGHT = "\n".join(tiny.STEPS)
AUTHORISED = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def llama_url(taught, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("llama")
    merge(taught, scratch / "merged")
    with llama_server(scratch / "merged", scratch) as url:
        yield url


@pytest.fixture(scope="module")
def llama(llama_url):
    with closing(RemoteServer(llama_url, key=KEY, timeout=60)) as server:
        yield server


@pytest.fixture(scope="module", params=["int8", "int4", "fp32", "bf16", "llama.cpp"])
def backend(request, taught, load):
    return request.getfixturevalue("llama") if request.param == "llama.cpp" else Local(load(taught, request.param))


def test_a_reply_that_needs_no_thought(backend):
    writer = reply(backend, ask(GREETING, think="speak-first"))
    assert (writer.text, writer.thought, writer.cut_short) == (HELLO, "", False)


@pytest.mark.parametrize("mode", ["speak-first", "think-first", "full"])
def test_the_thought_stays_out_of_the_reply(backend, mode):
    writer = reply(backend, ask(PROBLEM, think=mode))
    assert (writer.text, writer.thought.strip(), writer.cut_short) == (f"{OPENING} {ANSWER}", THOUGHT, False)


def test_off_answers_without_the_thought(backend):
    writer = reply(backend, ask(PROBLEM, think="off"))
    assert (writer.text, writer.thought) == (tiny.GUESS, "")


@pytest.mark.parametrize(
    ("lead", "rest"),
    [
        (Lead("", False), OPENING),
        (Lead(tiny.STEPS[0], False, OPENING), ""),
        (Lead(THOUGHT, True, OPENING), ANSWER),
    ],
)
def test_a_reply_goes_on_from_its_lead(backend, lead, rest):
    asking = Asking(backend, ask(PROBLEM, think="full"))
    asking.writer.close()
    decode = asking.decoded(lead)
    assert (decode.text.strip(), decode.thought, decode.cut_short) == (rest, None, False)


def test_the_limit_counts_what_is_said_and_not_what_is_thought(backend):
    writer = reply(backend, ask(PROBLEM, think="full", max_tokens=4))  # The first is the line break after it.
    assert (writer.text, writer.thought.strip(), writer.cut_short) == ("Let me count", THOUGHT, True)


def test_an_interrupted_reply_leaves_nothing_in_the_next(backend):
    Asking(backend, ask(PROBLEM, think="speak-first")).until(lambda writer: writer.thinking).close()
    assert reply(backend, ask(GREETING)).text == HELLO


@pytest.mark.parametrize("required", [(), ("lamp",)])
def test_a_tool_is_called_and_not_spoken(backend, required):
    writer = reply(backend, ask(tiny.COMMAND, offer=Offer((tiny.LAMP,), required)))
    assert (writer.text, writer.calls) == ("", [tiny.CALL])


def test_a_tools_result_is_read(backend):
    writer = reply(backend, tiny.after_call())
    assert (writer.text, writer.calls) == (tiny.DONE, [])


def prompt_tokens_computed(url):
    metrics = httpx2.get(f"{url}/metrics", headers=AUTHORISED).text
    return next(
        int(line.split()[1]) for line in metrics.splitlines() if line.startswith("llamacpp:prompt_tokens_total")
    )


def test_llama_cpp_computes_a_repeated_prompt_once(llama, llama_url):
    question, counts = ask("Z" * 60, max_tokens=1), [prompt_tokens_computed(llama_url)]
    for _ in range(2):
        asking = Asking(llama, question)
        asking.writer.close()
        asking.decoded(Lead("", False), limit=2)
        counts.append(prompt_tokens_computed(llama_url))
    assert counts[1] - counts[0] >= 60 > counts[2] - counts[1]


def test_llama_cpp_lists_tools_as_the_model_learnt_them(llama_url):
    question = ask(GREETING, offer=Offer(tiny.TOOLS))
    rendered = httpx2.post(f"{llama_url}/apply-template", json=body(question, "words"), headers=AUTHORISED).json()
    assert question.system in rendered.get("prompt", ""), rendered


def test_llama_cpp_refuses_a_wrong_key_and_too_long_a_prompt(llama, llama_url):
    with closing(RemoteServer(llama_url, "any", "wrong")) as server, pytest.raises(BackendError, match=r"401.*llm-key"):
        reply(server, ask(GREETING))
    with pytest.raises(BackendError, match=r"HTTP 400: .*context size"):
        reply(llama, ask("Z" * 2000))
    assert reply(llama, ask(GREETING)).text == HELLO


@pytest.mark.models
def test_a_pretrained_model_on_llama_cpp_says_what_it_does_here(load, tmp_path):
    checkpoint, question = find("HuggingFaceTB/SmolLM2-135M-Instruct"), ask("What is the capital of France?")
    merge(checkpoint, tmp_path / "merged")
    with llama_server(tmp_path / "merged", tmp_path) as url, closing(RemoteServer(url, None, KEY, 60)) as server:
        text = reply(server, question).text
    assert "Paris" in text and text == reply(Local(load(checkpoint, "fp32")), question).text
