"""The whole command, on scripted models."""

import json
import socket
from dataclasses import replace

import pytest

from mindpace.audio.files import write_audio
from mindpace.core.conversation import Frame
from mindpace.errors import MindpaceError
from mindpace.formulation.remote import RemoteServer
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.training.evaluation.answering import Answerer
from mindpace.training.evaluation.run import evaluate
from mindpace.training.rows import Call, Row, Turn, write_rows
from tests.scripted import Loudness, ScriptedModel, ToneRecogniser, ToneVoice, thinker, tones

BELL = {"name": "ring", "parameters": {"type": "object", "properties": {}}}
RINGING = '<tool_call>\n{"name": "ring", "arguments": {}}\n</tool_call>'


@pytest.fixture
def brains():
    return Brains(Loudness(), ToneRecogniser(), ScriptedModel(), ToneVoice())


def asking(text, *later, **fields):
    return Row(messages=(Turn(role="user", content=text), *later), **fields)


def run(tmp_path, brains, rows, think=None, **options):
    write_rows(tmp_path / "rows.jsonl", rows)
    config = Config(instructions="Be brief.", think=think)
    evaluate(str(tmp_path / "rows.jsonl"), config, out=tmp_path / "out.json", load=lambda _: brains, **options)
    return json.loads((tmp_path / "out.json").read_text())


@pytest.mark.parametrize("think, right", [("off", 0), ("speak-first", 1), ("think-first", 1), ("full", 1)])
def test_the_mode_decides_what_the_reply_knows(tmp_path, brains, think, right):
    brains.language_model.reply = thinker("3*4=12\n12+5=17", "Start with 3.", "It is 17.", direct="It is 15.")
    report = run(tmp_path, brains, [asking("What is 3 times 4 plus 5?", answer="17")], think)
    assert report["scores"]["accuracy"]["count"] == right
    assert report["replies"][0]["text"] == ("Start with 3. It is 17." if right else "It is 15.")


def test_scores_each_task_and_counts_a_failure_as_wrong(tmp_path, brains, capsys):
    brains.language_model.reply = lambda message: RINGING if "bell" in message else "Paris."
    call, reference = Turn(role="assistant", call=Call(name="ring")), Turn(role="assistant", content="A secret.")
    rows = [
        asking("France?", reference, task="[red]", answer="Paris"),
        asking("France? " * 1000, task="[red]", answer="Paris"),
        asking("Spain?", task="[red]", answer="Madrid", split="train"),
        asking("Ring the bell.", call, task="call", tools=[BELL]),
        asking("I like a bell.", task="none", tools=[BELL]),
        asking("Hello.", task="none", tools=[BELL]),
        asking("Say anything."),
    ]
    report = run(tmp_path, brains, rows)
    scores = report["scores"]
    counts = {task: (score["count"], score["of"]) for task, score in scores["tasks"].items()}
    assert counts == {"[red]": (1, 2), "call": (1, 1), "none": (1, 2)}
    assert scores["needless_calls"]["rate"] == pytest.approx({"value": 0.5, "low": 0.0945, "high": 0.9055}, abs=1e-3)
    assert [reply["right"] for reply in report["replies"]] == [True, False, True, False, True, None]
    assert "too long" in report["replies"][1]["failure"]
    assert "secret" not in str(brains.language_model.prompts)
    assert "Right: [red]" in capsys.readouterr().out


def test_audio_is_transcribed_unless_it_has_words_and_only_the_open_turn_is_heard(tmp_path, brains):
    class Ears:
        def frames(self, audio, *, words):
            return (Frame(None),) * (len(audio) // 1280)

    write_audio(clip := tmp_path / "clip.wav", tones("hello penguins 1"), 24_000)
    turns = Turn(role="user", audio=clip, content="Given."), Turn(role="assistant", content="Yes.")
    row = Row(messages=(*turns, Turn(role="user", audio=clip)))
    for ears, frames in ((Ears(), 5), (None, 0)):
        messages = Answerer(replace(brains, ears=ears), Config()).question(row, "off").messages
        assert [(each.text, len(each.frames)) for each in messages[::2]] == [("Given.", 0), ("hello penguins.", frames)]


def test_a_remote_model_that_listens_gets_the_file_unless_hearing_is_off(brains):
    for hear, start in ((None, b"RIFF"), (False, b"")):
        config = Config(llm_url="http://127.0.0.1/v1", llm_audio="input_audio", hear=hear)
        assert (Answerer(brains, config).hear(tones("hello", 16_000)).audio or b"")[:4] == start


def test_a_stopped_run_keeps_its_replies(tmp_path, brains):
    def reply(message):
        if message == "Second?":
            raise KeyboardInterrupt
        return "Yes."

    brains.language_model.reply = reply
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, brains, [asking("First?"), asking("Second?")])
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["complete"], [reply["text"] for reply in report["replies"]]) == (False, ["Yes."])


def test_a_dead_server_is_an_error_and_not_a_score(tmp_path, brains):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = RemoteServer(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", "any", "secret-key", 5, "words")
        with pytest.raises(MindpaceError, match="every reply failed: "):
            run(tmp_path, replace(brains, server=server), [asking("Hi?", answer="yes")])
    assert "secret-key" not in (tmp_path / "out.json").read_text()


def test_mistakes_show_before_a_model_loads(tmp_path):
    write_rows(rows := tmp_path / "rows.jsonl", [asking("Hi", split="train")])
    for data, options, fault in [
        ("problem", {}, "none of the built-in sets: problems, tools, conversation"),
        (rows, {}, "no rows in the split 'test'"),
        (rows, {"split": "train", "out": rows}, "must end in one of .json"),
    ]:
        with pytest.raises(MindpaceError, match=fault):
            evaluate(str(data), Config(), load=None, **options)
