import json
from contextlib import nullcontext
from random import Random

import pytest

from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.formulation.network import Network
from mindpace.training import journal, recipes
from mindpace.training.pace import mix
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.judge import Judge
from mindpace.training.rewards.pairwise import pairwise_reward
from mindpace.training.rewards.prompting import Prompts
from mindpace.training.rlhf import judge_training, preferences, recipe
from mindpace.training.rows import Row, Turn, write_rows
from tests.formulation.tiny_ears import ROOMY, hiss, random_qwen
from tests.formulation.tiny_models import random_model
from tests.scripted import ScriptedModel
from tests.training.undecided import RIGHT, ROW, WRONG

QUICK = ["threads=1", "batch_size=2", "group_size=6", "max_tokens=20", "thought_tokens=60", "learning_rate=0.02"]
PAIR = ROW.model_copy(
    update={
        "messages": (*ROW.messages, Turn(role="assistant", content=RIGHT)),
        "rejected": Turn(role="assistant", content=WRONG),
        "rubric": "It counts.",
    }
)


def prefers_seven(prompt):
    if '"It counts."' not in prompt:
        return "Verdict: tie"
    first, second = ("7" in line for line in prompt.splitlines() if line.startswith(("The first", "The second")))
    return f"Verdict: {'tie' if first == second else 'first' if first else 'second'}"


@pytest.fixture
def judge(monkeypatch):
    model = ScriptedModel()
    model.reply = prefers_seven
    monkeypatch.setattr(recipe.JudgeChoice, "open", lambda self, device: nullcontext(Judge(model)))
    return model


def train(out, rows, *assignments, **options):
    write_rows(data := out.with_suffix(".jsonl"), rows)
    recipes.train("rlhf", out=out, data=data, assignments=[*QUICK, *assignments], **{"size": "tiny"} | options)
    return json.loads((out / "result.json").read_text())["config"]


def test_the_model_comes_to_beat_its_cold_start(undecided, judge, tone_voice, tmp_path):
    rows = [PAIR] * 3 + [PAIR.model_copy(update={"split": split}) for split in ("validation", "test", "test")]
    result = train(
        tmp_path / "run", rows, "judge.model=any", "steps=10", "learning_rate=0.01", "cold_start=null", start=undecided
    )
    assert result["win_rate"] == {
        "value": 1,
        "low": pytest.approx(0.342, abs=1e-3),
        "high": pytest.approx(1),
        "cases": 2,
    }
    assert result["judge_pair_accuracy"]["value"] == 1
    sample = json.loads((tmp_path / "run/samples/test.jsonl").read_text().splitlines()[0])
    assert (sample["reply"], sample["cold_start"]) == (RIGHT, WRONG)


def test_a_judge_that_cannot_be_read_stops_the_run(undecided, judge, tone_voice, tmp_path):
    judge.reply = "Verdict: both"
    with pytest.raises(MindpaceError, match="no held-out reply could be scored"):
        train(tmp_path / "run", [ROW] * 10, "judge.model=any", start=undecided)


def test_a_judge_is_taught_the_prompt_that_it_will_get(undecided, monkeypatch):
    from mindpace.formulation.torch_model import LearningModel
    from mindpace.training.rewards import judge

    network, prompts, real = Network(find(str(undecided))), [], judge.LocalSource
    monkeypatch.setattr(judge, "LocalSource", lambda *given: prompts.append(given[2]) or real(*given))
    history = [turn.as_message() for turn in ROW.dialogue]
    pairwise_reward(Judge(LearningModel(network)), history, Candidate(RIGHT), Candidate(WRONG), PAIR.rubric)
    lessons = judge_training.lessons(network, Prompts(), PAIR)
    assert [lesson.given for lesson in lessons] == prompts
    assert [network.chat.tokenizer.decode(lesson.learnt) for lesson in lessons] == [" first", " second"]


def test_the_paper_size_takes_each_stages_step_on_a_tiny_omni_model(judge, tone_voice, tmp_path):
    write_audio(tmp_path / "hiss.wav", hiss(1), 16_000)
    heard = Turn(role="user", content="Well?", audio=tmp_path / "hiss.wav")
    spoken = Row(messages=(heard, Turn(role="assistant", thought="It hisses.", content="Noise.")))
    base, out = str(random_qwen(tmp_path / "qwen", "qwen2_5_omni")), tmp_path / "run"
    steps = [f"{stage}steps=1" for stage in ("", "mid.", "cold_start.", "judge_training.")]
    small = f"judge_training.base={random_model(tmp_path / 'judge', **ROOMY)}", "max_tokens=6", "thought_tokens=6"
    rows = [PAIR, spoken, spoken.model_copy(update={"split": "validation"})]
    train(out, rows, *steps, *small, size="paper", model=base)
    metrics = journal.read(out)
    assert [row["stage"] for row in metrics if row["step"]] == ["judge", "mid", "cold-start", "train"]
    before, after = (row["held_out_audio_loss"] for row in metrics if row["stage"] == "mid")
    assert after < before


def test_audio_needs_ears_and_words(undecided, judge, tmp_path):
    write_audio(clip := tmp_path / "hiss.wav", hiss(1), 16_000)
    for words, cause in (("Well?", "no ears"), ("", "needs its words")):
        row = Row(messages=(Turn(role="user", content=words, audio=clip), Turn(role="assistant", content="Noise.")))
        with pytest.raises(MindpaceError, match=cause):
            train(tmp_path / "run", [row], "judge.model=any", start=undecided)


def test_a_built_in_pair_differs_and_its_winner_keeps_the_manner():
    rows = preferences.pairs(mix.written_dialogues(held_out=False), 300, Random(0))
    assert all(row.messages[-1].content != row.rejected.content for row in rows)
    asking = [row for row in rows if "ends with a question" in row.rubric]
    assert asking
    assert all(row.messages[-1].content.endswith("?") and "with a question" in row.instructions for row in asking)


@pytest.mark.models
def test_a_tiny_run_trains_and_uses_its_own_judge(tmp_path):
    recipes.train("rlhf", out=tmp_path / "run", size="tiny")
    assert json.loads((tmp_path / "run/result.json").read_text())["config"]["win_rate"]["cases"] == 2
    assert all(find(str(tmp_path / "run" / stage)).description.lora for stage in ("judge", "mid", "cold-start"))
