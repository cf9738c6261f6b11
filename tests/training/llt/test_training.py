import json
import os
import socket
import subprocess
import sys
from random import Random
from types import SimpleNamespace

import pytest
import torch

from mindpace import checkpoints
from mindpace.audio.files import write_audio
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.formulation.network import Network
from mindpace.training.evaluation.scoring import Reply
from mindpace.training.evaluation.thoughts import CUES, count_habits
from mindpace.training.listening import reasoning, scenes
from mindpace.training.listening.puzzles import Puzzle
from mindpace.training.llt import learning, recipe
from mindpace.training.llt.authors import Truth
from mindpace.training.llt.items import Item, read_items
from mindpace.training.llt.learning import DpoSettings, SftSettings, preference
from mindpace.training.rows import Turn, write_rows
from tests.formulation.tiny_ears import ROOMY, hiss, random_qwen, with_random_ears
from tests.formulation.tiny_models import random_model
from tests.training.llt.school import PREPARE, counts, lines, llt, question

SMALL = "lora.rank=4", "lora.alpha=8"


@pytest.fixture(scope="module")
def hearing(tmp_path_factory):
    return with_random_ears(tmp_path_factory.mktemp("hearing"))


@pytest.fixture
def unspoken(scripted, monkeypatch):
    """The reasoning tasks, with hiss for speech."""
    monkeypatch.setattr(scenes, "record", lambda *given: (hiss(0.3, given[-1].getrandbits(8)), "Hello.", ["ann"]))


def weights(folder):
    return checkpoints.load(folder, "brain", 1)[1]


def test_the_loss_of_a_pair():
    now = {"short": (torch.tensor(-10.0), 5), "wrong": (torch.tensor(-15.0), 9)}
    before = {"short": (torch.tensor(-12.0), 5), "wrong": (torch.tensor(-14.0), 9)}
    figures = {name: value.item() for name, value in preference(now, before, DpoSettings(steps=1)).items()}
    assert figures == pytest.approx({"dpo": 0.4375, "loss": 2.4375, "preferred": 1}, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "traces"),
    [
        (SftSettings(steps=1), {"short", "refined"}),
        (SftSettings(steps=1, traces=["short"]), {"short"}),
        (SftSettings(steps=1, traces=["short", "refined", "corrected"]), {"short", "refined", "corrected"}),
        (DpoSettings(steps=1), {"short", "refined", "corrected", "wrong"}),
        (DpoSettings(steps=1, pairs=["short", "refined"]), {"short", "refined", "wrong"}),
        (DpoSettings(steps=1, pairs=["brief"]), {"short", "refined"}),
    ],
)
def test_each_stage_gets_only_its_own_traces(settings, traces, hearing, tmp_path):
    turns = {name: Turn(role="assistant", thought=name, content="So.") for name in ("wrong", "refined", "corrected")}
    item = Item(row=question(tmp_path, 0, rejected=turns.pop("wrong")), **turns)
    (example,), _ = learning.examples(Network(find(str(hearing))), [item], settings, seed=0)
    assert set(example) == traces
    assert all(row.messages[-1] == item.traces[name] for name, row in example.items())


def test_known_truth_gives_a_correction_of_just_what_was_misheard(tmp_path):
    heard = {"pace": "slow", "pitch": "high", "noise": "noisy"}
    item = Item(row=question(tmp_path, 0), puzzle=Puzzle(kind="count", heard=(heard,), said=(heard,)))
    wrong = Truth().wrong(item, Random(1))
    corrected = Truth().longer(item, wrong, "Wait")
    assert wrong.content == "The answer is two." and corrected.content == "The answer is three."
    check, admission, step, conclusion = corrected.thought.removeprefix(f"{wrong.thought}\n").splitlines()
    assert check == "Wait. To check, it sounds slow, high and noisy." and count_habits(admission)["backtracking"]
    assert step in item.puzzle.thought and step not in wrong.thought and conclusion == "That makes three."


def test_without_a_teacher_every_stage_runs_on_the_reasoning_tasks_and_resumes(unspoken, hearing, tmp_path):
    settings = f"{PREPARE},sft,dpo,grpo", "scenes=4", "checks=1", "sft.checks=1", "sft.steps=6", "steps=4", *SMALL
    llt(out := tmp_path / "out", *settings, "sft.learning_rate=0.01", "learning_rate=0.003", start=hearing)
    items = [item for item in read_items([out / "stages" / "continue.jsonl"]) if item.row.split == "train"]
    assert len(items) == 10 + 3 and all(len(item.traces) == 4 for item in items)
    assert all(any(f"\n{cue}. " in item.refined.thought for cue in CUES) for item in items)

    metrics = [row for row in lines(out / "metrics.jsonl") if "held_out_loss" in row]
    before, after, anchored, preferring = metrics
    assert after["held_out_loss"] < before["held_out_loss"]
    assert anchored["held_out_dpo"] == pytest.approx(0.6931, abs=1e-4)
    assert preferring["held_out_loss"] < anchored["held_out_loss"]
    began, tuned, preferred = weights(hearing), weights(out / "sft"), weights(out / "dpo")
    moved = {name.split(".")[2] for name in began if (began[name] != tuned[name]).any()}
    assert moved == {"by_place", "by_trait", "by_detail"}
    assert all((tuned[name] != preferred[name]).any() for name in tuned if "lora_" in name or ".by_" in name)

    result = (out / "result.json").read_text()
    assert list(json.loads(result)["config"]) == [f"{stage}_accuracy" for stage in ("base", "sft", "dpo", "grpo")]
    samples, model = (out / "samples" / "test-dpo.jsonl").read_text(), (out / "model.safetensors").read_bytes()
    llt(out, resume=True)
    assert (out / "samples" / "test-dpo.jsonl").read_text() == samples
    assert (out / "model.safetensors").read_bytes() == model and (out / "result.json").read_text() == result


def test_two_processes_with_small_passes_match_one_with_a_large_one(unspoken, hearing, tmp_path):
    data = reasoning.build(tmp_path / "data", {"train": 1})
    settings = "batch_size=3", "sft.batch_size=3", "steps=2", "log_every=1", *SMALL
    llt(tmp_path / "one", *settings, "micro_batch_size=3", "sft.micro_batch_size=3", data=data, start=hearing)

    with socket.create_server(("127.0.0.1", 0)) as free:
        world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    world |= {"ACCELERATE_USE_CPU": "1", "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "mindpace", "train", "llt", "--size=tiny", f"--out={tmp_path / 'two'}"]
    command += [f"--data={data}", f"--from={hearing}"]
    command += [f"--set={each}" for each in (*settings, "micro_batch_size=1", "sft.micro_batch_size=1")]
    processes = [subprocess.Popen(command, env=os.environ | world | {"RANK": at, "LOCAL_RANK": at}) for at in "01"]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    one, two = ([row for row in lines(tmp_path / out / "metrics.jsonl") if row["step"]] for out in ("one", "two"))
    for name in ("loss", "gradient_norm"):
        assert len(one) == 3 and [row[name] for row in two] == pytest.approx([row[name] for row in one], rel=1e-3)


def test_the_paper_size_takes_a_step_on_a_tiny_omni(server, data, tmp_path):
    base = str(random_qwen(tmp_path / "qwen", "qwen2_5_omni"))
    urls = [
        f"{name}.url={server.url}" for name in ("teacher", "thinker", "description.captioner", "description.viewer")
    ]
    llt(out := tmp_path / "out", *urls, "steps=1", "sft.steps=1", size="paper", data=data, model=base)
    steps = {row["stage"]: row for row in lines(out / "metrics.jsonl") if row["step"]}
    assert {stage: row["learning_rate"] for stage, row in steps.items()} == {"sft": 6e-6, "dpo": 5e-7}
    assert all(row["gradient_norm"] > 0 for row in steps.values())
    thinking = {body["model"] for body, _ in server.requests if body["chat_template_kwargs"]["enable_thinking"]}
    assert thinking == {"Qwen/Qwen3-Next-80B-A3B-Thinking"}
    trained = Network(find(str(out)))
    assert trained.description.ears and any(name.startswith("ears.adapter") for name in weights(out))


def test_wrong_traces_can_be_the_starting_models_own(server, data, hearing, tmp_path, monkeypatch):
    replies = [Reply("High.", "A hum."), Reply("Low."), Reply("Low.", "It", cut_short=True), Reply("Low.", "A hiss.")]
    group = SimpleNamespace(rollouts=[SimpleNamespace(reply=reply) for reply in replies])
    settings = "stages=describe,right,wrong", "wrong_from=model", f"teacher.url={server.url}"
    llt(tmp_path / "babble", *settings, data=data, start=hearing)
    assert counts(tmp_path / "babble", "wrong") == {"traces": {"no sample thought its way to a wrong answer": 3}}
    monkeypatch.setattr(recipe, "roller_for", lambda *_, voice: SimpleNamespace(roll=lambda *_: [group]))
    llt(tmp_path / "out", *settings, data=data, start=hearing)
    assert {item.row.rejected.thought for item in read_items([tmp_path / "out/stages/wrong.jsonl"])} == {"A hiss."}


def test_a_local_model_with_ears_is_asked_for_a_caption(scripted, data, hearing, tmp_path):
    captioner = [f"description.captioner.{each}" for each in (f"model={hearing}", "precision=fp32", "max_tokens=3")]
    llt(out := tmp_path / "out", "stages=describe", *captioner, data=data)
    assert counts(out, "describe")["caption"] == {"cut short": 3}


def test_what_cannot_be_learnt_stops_the_run_before_training(scripted, hearing, tmp_path):
    write_rows(rows := tmp_path / "rows.jsonl", [question(tmp_path, 0)])
    with pytest.raises(MindpaceError, match="the model has no ears"):
        llt(tmp_path / "out", "stages=sft", data=rows, model=str(random_model(tmp_path / "deaf", **ROOMY)))
    with pytest.raises(MindpaceError, match="no question has the traces that dpo needs"):
        llt(tmp_path / "out", "stages=sft,dpo", data=rows, start=hearing)
    assert not (tmp_path / "out").exists()


@pytest.mark.models
def test_a_real_model_teaches_and_all_that_it_writes_is_accounted_for(say, hearing, tmp_path):
    rows = [question(tmp_path, index) for index in range(2)]
    for index, text in enumerate(["The kettle is on.", "Bring a warm jacket."]):
        write_audio(tmp_path / f"{index}.wav", say(text, 16_000), 16_000)
    write_rows(tmp_path / "rows.jsonl", rows)
    teacher = "teacher.model=HuggingFaceTB/SmolLM2-135M-Instruct", "teacher.precision=fp32", "teacher.max_tokens=40"
    settings = f"{PREPARE},sft", "description.word_timer=openai/whisper-tiny", *teacher
    llt(out := tmp_path / "out", *settings, data=tmp_path / "rows.jsonl", start=hearing)
    first, *_ = read_items([out / "stages" / "continue.jsonl"])
    assert "kettle" in first.row.messages[0].content and ") kettle (" in first.description.lower()
    assert sum(counts(out, "harder")["questions"].values()) == 2
    for stage in ("harder", "wrong", "continue"):
        failed = sum(n for each in counts(out, stage).values() for reason, n in each.items() if reason != "kept")
        assert len([each for each in lines(out / "stages" / f"{stage}.dropped.jsonl") if each["written"]]) == failed
    assert (out / "sft" / "model.json").exists()


@pytest.mark.models
def test_the_tiny_size_makes_its_own_data(tmp_path):
    llt(out := tmp_path / "out")
    assert {row["stage"] for row in lines(out / "metrics.jsonl")} == {"sft", "dpo"}
    assert find(str(out)).description.ears.by_default
