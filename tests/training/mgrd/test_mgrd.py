import json

import pytest

from mindpace import models
from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.formulation.question import Question
from mindpace.training import journal, recipes
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.mgrd import distil
from mindpace.training.mgrd.recipe import verifiable_reward, within_reach
from mindpace.training.packing import Tree
from mindpace.training.policy.rollouts import Group, Roller, Rollout
from mindpace.training.rewards.judge import Judge
from mindpace.training.rows import Row, Turn, read_rows, write_rows
from tests.formulation.tiny_ears import hiss, random_qwen
from tests.scripted import ScriptedModel

GOOD, ALSO_GOOD = "The pitch is high.", "It is shrill, so it is high."
SAID = [
    (GOOD, "High."),
    (GOOD, "High."),
    (ALSO_GOOD, "High."),
    ("The pitch is low.", "Low."),
    ("The words are cheerful.", "High."),
    (f"{GOOD}\n{GOOD}", "High."),
    ("", "Low."),
    ("", ""),
]


def rollout(thought, text):
    return Rollout(Reply(text, thought), text, len(thought.split()), 1, None, [], None, None, [])


@pytest.fixture
def row(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "CACHE", tmp_path / "cache")
    write_audio(tmp_path / "clip.wav", hiss(0.6), 16_000)
    turns = (
        Turn(role="user", content="High or low?", audio=tmp_path / "clip.wav"),
        Turn(role="assistant", thought=GOOD, content="High."),
    )
    return Row(messages=turns, answer="high", choices=("high", "low"))


def test_the_reward_and_the_choice_of_questions():
    cases = (True, "It rises."), (True, " \n"), (False, "It rises."), (False, "")
    assert [verifiable_reward(*case) for case in cases] == pytest.approx([1, 0.8, 0.2, 0])
    assert [verifiable_reward(*case, thought_weight=0) for case in cases] == [1, 1, 0, 0]
    counts = [0, 2, 3, 6, 7, 8]
    assert within_reach(counts, counts, (3, 6)) == [3, 6]


def test_a_judge_has_the_last_word_on_coherence(row):
    model = ScriptedModel()
    model.reply = lambda prompt: (
        "Verdict: 9" if GOOD in prompt else "Verdict: 2" if ALSO_GOOD in prompt else "Verdict: maybe"
    )
    coherent, group = distil.filters(8, Judge(model))["coherent"], Group(row, Question("", ()), [], Tree())
    thoughts = GOOD, ALSO_GOOD, "It hums.", f"{GOOD} It goes on to the limit"
    assert [coherent(group, rollout(thought, "High.")) for thought in thoughts] == [True, False, False, False]


def test_a_paper_size_round_on_a_tiny_omni_model_counts_each_filter_and_samples_once(
    row, tmp_path, tone_voice, monkeypatch
):
    real, sampled = Roller.roll, []

    def roll(self, rows, size=1, *options):
        """A random model says nothing right, so the first samples are written for it."""
        groups = real(self, rows, size, *options)
        if size > 1 and not (tmp_path / "run/round-1/counts.json").exists():
            sampled.extend(rows)
            for group in groups:
                group.rollouts[:] = [rollout(*each) for each in SAID]
        return groups

    monkeypatch.setattr(Roller, "roll", roll)
    write_rows(data := tmp_path / "rows.jsonl", [row, row, row.model_copy(update={"split": "validation"})])
    small = "threads=1 steps=1 rounds=1 problems=1 thought_tokens=12 max_tokens=4 cold_start.steps=1 sft.steps=1"
    options = {"size": "paper", "data": data, "model": str(random_qwen(tmp_path / "qwen", "qwen2_5_omni"))}
    recipes.train("mgrd", out=tmp_path / "run", assignments=small.split(), **options)
    counts = json.loads((tmp_path / "run/round-1/counts.json").read_text())["config"]
    assert counts == {
        "kept": {"sampled": 16, "correct": 10, "acoustic": 8, "coherent": 6, "distinct": 4},
        "solved": [5, 5],
    }
    traces = read_rows(tmp_path / "run/round-1/traces.jsonl")
    assert [each.messages[-1].thought for each in traces] == [GOOD, ALSO_GOOD] * 2
    stages = [each["stage"] for each in journal.read(tmp_path / "run") if each["step"]]
    assert stages == ["cold-start", "round-1-sft", "round-1-rl"]
    recipes.train("mgrd", out=tmp_path / "run", resume=True)
    assert len(sampled) == 2
    assert json.loads((tmp_path / "run/result.json").read_text())["config"].keys() == {"start", "round-1"}


def test_what_it_cannot_learn_from_is_named(row, undecided, tmp_path):
    typed = Row(messages=(Turn(role="user", content="Two and two?"),), answer="4")
    unanswered = Row(messages=row.messages)
    for rows, cause in (
        ([typed], "no row for training has audio"),
        ([unanswered], "needs an `answer`"),
        ([row], "no ears"),
    ):
        write_rows(data := tmp_path / "rows.jsonl", rows)
        with pytest.raises(MindpaceError, match=cause):
            recipes.train("mgrd", out=tmp_path / "run", size="tiny", data=data, start=undecided)


@pytest.mark.models
def test_a_tiny_run_leaves_a_model_that_listens(tmp_path):
    recipes.train("mgrd", out=tmp_path / "run", size="tiny")
    assert "round-1-rl" in {each["stage"] for each in journal.read(tmp_path / "run")}
    assert find(str(tmp_path / "run")).description.ears.by_default
