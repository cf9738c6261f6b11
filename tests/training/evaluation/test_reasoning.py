"""The analyses, resuming and comparing, on scripted models."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from mindpace.articulation.voice import NoVoice
from mindpace.audio.files import write_audio
from mindpace.cli import app
from mindpace.core.conversation import SILENCE, Frame
from mindpace.errors import MindpaceError
from mindpace.formulation.remote import RemoteServer
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.training.evaluation.answering import Answerer
from mindpace.training.evaluation.comparison import compare, paired_change
from mindpace.training.evaluation.run import Analyses, evaluate
from mindpace.training.evaluation.thoughts import cites_sound, count_habits
from mindpace.training.rows import Row, Turn, write_rows
from tests.formulation.mock_llm import mock_llm, says
from tests.scripted import Loudness, ScriptedModel, ToneRecogniser, tones


@pytest.fixture
def brains():
    return Brains(Loudness(), ToneRecogniser(), ScriptedModel(), NoVoice())


@pytest.fixture
def run(tmp_path, brains):
    def run(rows, name="out.json", think=None, **options):
        write_rows(tmp_path / "rows.jsonl", rows)
        config = Config(instructions="Be brief.", think=think)
        evaluate(str(tmp_path / "rows.jsonl"), config, out=tmp_path / name, load=lambda _: brains, **options)
        return json.loads((tmp_path / name).read_text())

    return run


def asking(*texts, answer="yes"):
    return [Row(messages=(Turn(role="user", content=text),), answer=answer) for text in texts]


@pytest.mark.parametrize(
    "thought, cites",
    [
        ("The PITCH rises at the end.", True),
        ("About 220Hz.", True),
        ("The voice\nis rather deep.", True),
        ("There is a hiss behind it.", True),
        ("I hear that she says the train is fast, so the audio is about trains.", False),
        ("The human paid a high price for a pitcher of that volume.", False),
        ("", False),
    ],
)
def test_only_properties_of_sound_are_evidence(thought, cites):
    assert cites_sound(thought) is cites


def test_habits_are_counted_by_sentence():
    thought = "First, count the beeps. I need to compare them.\nWait, actually I misheard. Let’s check. We wait here."
    assert count_habits(thought) == {"verification": 1, "backtracking": 1, "sub_goals": 2}


def test_without_its_audio_a_model_gets_neither_frames_nor_words(tmp_path, brains):
    class Ears:
        def frames(self, audio, *, words):
            return (Frame(audio),)

    write_audio(clip := tmp_path / "clip.wav", tones("hello penguins"), 24_000)
    row = Row(messages=(Turn(role="user", audio=clip, content="Given."), Turn(role="user", content="Who?")))
    answerer = Answerer(replace(brains, ears=Ears()), Config())
    kept, removed, noise = (answerer.question(row, "off", sound).messages for sound in ("kept", "removed", "noise"))
    assert [each[0].text for each in (kept, removed, noise)] == ["Given.", SILENCE, SILENCE]
    assert {each[1].text for each in (kept, removed, noise)} == {"Who?"}
    assert removed[0].frames == ()
    original, replaced, recognised = kept[0].frames[0].vector, noise[0].frames[0].vector, brains.recogniser.clips[-1]
    assert np.array_equal(replaced, recognised)
    assert len(replaced) == len(original) and abs(np.corrcoef(original, replaced)[0, 1]) < 0.1


def test_ablations_are_scored_beside_the_plain_run(tmp_path, brains, run, capsys):
    brains.language_model.reply = lambda message: "Yes." if "penguins" in message else "No."
    write_audio(clip := tmp_path / "clip.wav", tones("penguins"), 24_000)
    report = run([Row(messages=(Turn(role="user", audio=clip),), answer="yes")], analyses=Analyses(ablate=True))
    assert report["scores"]["accuracy"]["count"] == 1
    worse = {name: found["change"]["worse"] for name, found in report["analyses"].items()}
    assert worse == {"audio: removed": 1, "audio: noise": 1}
    assert "Flipped to wrong" in capsys.readouterr().out
    with pytest.raises(MindpaceError, match="needs rows with audio"):
        run(asking("Hi"), analyses=Analyses(ablate=True))


def test_a_budget_cuts_the_thought(brains, run):
    def whole(text):
        lead, closed, _ = text.partition("</think>\n")
        if closed:
            return f"{lead}{closed}{'Yes' if 'so yes' in lead else 'No'}."
        return "<think>\nThe pitch is high, so yes.\n</think>\nYes."

    brains.language_model.reply = lambda message: whole
    report = run(asking("High?"), analyses=Analyses(budgets=[0, 17, 99]))
    scores = [found["scores"] for found in report["analyses"].values()]
    assert [each["accuracy"]["count"] for each in scores] == [0, 0, 1]
    assert [each["thinking"] and each["thinking"]["mean_words"] for each in scores] == [None, 2, 6]
    assert report["scores"]["thinking"]["cites_sound"]["count"] == 1


def test_a_cue_flips_answers_both_ways(brains, run):
    def reply(message):
        first, second = message.split()

        def whole(text):
            if first == "Unthinking.":
                return "Yes."
            if text.startswith("<think>\nLoud.\nWait"):
                return f"<think>\nLoud.\nWait, let me check.\n</think>\n{second}"
            return f"<think>\nLoud.\n</think>\n{first}"

        return whole

    brains.language_model.reply = reply
    rows = asking("No. Yes.", "No! Yes.", "Yes. No.", "Yes. Yes.", "Unthinking. No.")
    report = run(rows, analyses=Analyses(cues=["Wait"]))
    cued = report["analyses"]["cue: Wait"]
    assert [cued["change"][key] for key in ("rows", "better", "worse")] == [4, 2, 1]
    assert cued["change"]["difference"]["value"] == 0.25
    assert cued["scores"]["thinking"]["habits"] == {"verification": 1, "backtracking": 1, "sub_goals": 0}
    assert report["replies"][0]["variants"]["cue: Wait"]["thought"].strip() == "Loud.\nWait, let me check."


def test_a_server_goes_on_from_the_open_thought(brains):
    with mock_llm() as llm, closing(RemoteServer(llm.url, "only")) as server:
        llm.scripts.append(says(", no.", "</think>", "It is low."))
        answerer = Answerer(replace(brains, server=server), Config())
        reply = answerer.reconsider(answerer.question(*asking("High?"), "full"), "High.", "Hmm")
    assert (reply.text, reply.thought) == ("It is low.", "High.\nHmm, no.")
    assert llm.requests[0].body["messages"][-1] == {"role": "assistant", "content": "<think>\nHigh.\nHmm"}


def test_a_resumed_run_asks_only_what_is_missing_or_failed_and_ends_as_a_whole_one(brains, run):
    rows, model, faults = asking("A?", "B?", "C?"), brains.language_model, {"B?": MindpaceError("down")}
    faults["C?"] = KeyboardInterrupt()

    def reply(message):
        if message in faults:
            raise faults[message]
        return "Yes."

    model.reply = reply
    with pytest.raises(KeyboardInterrupt):
        run(rows)
    faults.clear()
    for changed, options, fault in [
        (rows, {}, "add --resume"),
        (rows, {"resume": True, "max_tokens": 9}, "another setting for max_tokens"),
        (rows, {"resume": True, "limit": 1}, "other rows, or to more"),
        (asking("Z?", "B?", "C?"), {"resume": True}, "other rows"),
    ]:
        with pytest.raises(MindpaceError, match=fault):
            run(changed, **options)
    model.prompts.clear()
    resumed = run(rows, resume=True)
    assert list(dict.fromkeys(prompt[-1][1] for prompt in model.prompts)) == ["B?", "C?"]
    assert resumed == run(rows, "whole.json")


def test_the_paired_interval():
    # 99 gains and 56 losses in 1,132: (43 ± 1.96 √(157 - 43²/1134)) / 1134.
    found = paired_change([0] * 99 + [1] * 1033, [1] * 99 + [0] * 56 + [1] * 977)
    assert (found.better, found.worse) == (99, 56)
    assert vars(found.difference) == pytest.approx({"value": 0.0380, "low": 0.0164, "high": 0.0595}, abs=1e-4)
    unchanged = paired_change([1] * 20, [1] * 20).difference
    assert unchanged.low < unchanged.value == 0 < unchanged.high


def test_runs_are_compared_on_the_rows_that_they_share(tmp_path, brains, run, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    brains.language_model.reply = lambda message: "Yes." if message == "A?" else "No."
    run(asking("A?", "B?", "C?"), "a.json")
    brains.language_model.reply = "Yes."
    run(asking("A?", "B?"), "[red]b.json")
    printed = CliRunner().invoke(app, ["eval", "--compare", "a.json", "[red]b.json"], catch_exceptions=False).output
    assert all(each in printed for each in ("[red]b.json", "50.0% [", "100.0% [", "+50.0 [", "Only the 2 rows"))
    run(asking("A?", answer="no"), "other.json")
    (tmp_path / "newer.json").write_text('{"format_version": 2}')
    for name, fault in [
        ("other.json", "different rows"),
        ("rows.jsonl", "not written by"),
        ("newer.json", "has format 2"),
        ("gone.json", "cannot read"),
        ("a.json", "two or more different"),
    ]:
        with pytest.raises(MindpaceError, match=fault):
            compare([tmp_path / "a.json", tmp_path / name])


@pytest.mark.parametrize(
    "arguments, fault",
    [
        ("a b", "go with --compare"),
        ("a b --compare --limit 3", "--limit does not go with --compare"),
        ("tools --url ws://127.0.0.1:1 --no-hear", "--hear does not go with --url"),
        ("tools --turns manual", "--turns needs --url"),
        ("tools --resume", "needs the --out"),
        ("tools --think off --cue Wait", "--think is off"),
        ("conversation --judge-model any", "takes no judge"),
        ("conversation --judge-url nowhere", "the judge: --judge-url"),
    ],
)
def test_flags_that_do_not_fit_are_refused(arguments, fault, tmp_path):
    out = [] if "--compare" in arguments or "--resume" in arguments else ["--out", str(tmp_path / "out.json")]
    with pytest.raises(MindpaceError, match=fault):
        CliRunner().invoke(app, ["eval", *arguments.split(), *out], catch_exceptions=False)


@pytest.mark.models
def test_the_default_model_answers_without_a_voice_or_torch(tmp_path):
    write_rows(rows := tmp_path / "rows.jsonl", asking("What is the capital of France?", answer="Paris"))
    script = (
        "import sys; from mindpace.cli import app; app(sys.argv[1:], standalone_mode=False);"
        "assert not {'torch', 'piper', 'mindpace.articulation.rvq'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "eval", rows, "--out", tmp_path / "out.json"], check=True)
    assert json.loads((tmp_path / "out.json").read_text())["scores"]["accuracy"]["count"] == 1
