import json
import os
import socket
import subprocess
import sys
import threading
from random import Random

import numpy as np
import pytest
from paho.mqtt.publish import multiple
from typer.testing import CliRunner

from mindpace import checkpoints
from mindpace.cli import app
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.runtime.config import Config
from mindpace.training import journal, recipes, retrying
from mindpace.training.grpo import cold_start
from mindpace.training.grpo.timing import SHIPPED
from mindpace.training.latency.source import LatencySource
from mindpace.training.pace import mix
from mindpace.training.policy import optimise
from mindpace.training.rewards.preference import RewardModel
from mindpace.training.rows import Turn, write_rows
from tests.formulation.mock_llm import Refusal, mock_llm, says
from tests.formulation.tiny_ears import random_qwen
from tests.formulation.tiny_models import LAMP
from tests.mosquitto import PASSWORD, USER, running_mosquitto
from tests.scripted import WORD_SECONDS, byte_chat
from tests.training.latency.records import FIXED_MS, lines
from tests.training.undecided import LONG, ROW, WRONG

QUICK = "threads=1", "cold_start=null", "batch_size=2", "group_size=6", "max_tokens=20", "thought_tokens=60"
QUICK += ("learning_rate=0.02",)


@pytest.fixture
def data(tmp_path):
    write_rows(tmp_path / "rows.jsonl", [ROW] * 4 + [ROW.model_copy(update={"split": "validation"})])
    return tmp_path / "rows.jsonl"


@pytest.fixture
def train(undecided, data, tmp_path, tone_voice):
    def train(*assignments, out=tmp_path / "run", **options):
        options = {"size": "tiny", "start": undecided, "data": data} | options
        recipes.train("grpo", out=out, assignments=[*QUICK, *assignments], **options)
        return json.loads((out / "samples/train.jsonl").read_text().splitlines()[0])

    return train


def weights(content, prosody, latency):
    return f"reward.weights={json.dumps({'content': content, 'prosody': prosody, 'latency': latency})}"


def stored(folder):
    return checkpoints.load(folder, "brain", 1)[1]


def test_the_model_learns_what_is_rewarded(train, tmp_path):
    (log := tmp_path / "turns.jsonl").write_bytes(b"".join(lines(60)))
    start = train("steps=1", "learning_rate=1e-9", f"latency_from={log}", out=tmp_path / "start")
    assert (start["thought"].strip(), start["reply"]) == (LONG, WRONG)
    both = train("steps=10", "learning_rate=0.01", "batch_size=4", weights(1, 0, 1), f"latency_from={log}")
    assert (start["content"], both["content"]) == (0, 1)
    assert both["first_packet_ms"] < 0.8 * start["first_packet_ms"]


def test_the_kl_term_holds_the_model_near_its_start(train, tmp_path):
    for weight in (0.001, 20):
        train("steps=6", "learning_rate=0.01", weights(1, 0, 0), f"kl_weight={weight}", out=tmp_path / str(weight))
    loose, held = (journal.read(tmp_path / name)[-1]["kl"] for name in ("0.001", "20"))
    assert held < loose / 2


def test_a_run_that_is_not_finite_keeps_its_checkpoint_and_resumes_to_the_same_model(train, tmp_path, monkeypatch):
    settings = "steps=4", "checkpoint_every=2", "updates=2"
    train(*settings, out=tmp_path / "whole")
    true_kl, calls = optimise.sampled_kl, iter(range(100))
    with monkeypatch.context() as patch:
        patch.setattr(optimise, "sampled_kl", lambda *given: true_kl(*given) * (1 if next(calls) < 4 else np.nan))
        with pytest.raises(MindpaceError, match="not finite at step 3 of train; the checkpoint of step 2 is intact"):
            train(*settings)
    assert all(np.isfinite(weight).all() for weight in stored(tmp_path / "run").values())
    train(*settings, resume=True)
    np.testing.assert_equal(stored(tmp_path / "run"), stored(tmp_path / "whole"))


def test_two_processes_match_one(train, undecided, data, tmp_path):
    settings = "steps=2", "batch_size=4", "updates=2", "learning_rate=1e-3", weights(1, 0, 0)
    train(*settings)
    with socket.create_server(("127.0.0.1", 0)) as free:
        world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    script = (
        "from mindpace.cli import main; from mindpace.training.policy import optimise; "
        "from tests.training.undecided import scripted_brains; optimise.load_brains = scripted_brains; main()"
    )
    line = [sys.executable, "-c", script, "train", "grpo", "--size=tiny", f"--from={undecided}", f"--data={data}"]
    line += [f"--out={tmp_path / 'two'}", *(f"--set={setting}" for setting in (*QUICK, *settings))]
    environment = os.environ | world | {"ACCELERATE_USE_CPU": "1", "OMP_NUM_THREADS": "1"}
    processes = [subprocess.Popen(line, env=environment | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    assert [process.wait() for process in processes] == [0, 0]
    for name, weight in stored(tmp_path / "run").items():
        np.testing.assert_allclose(stored(tmp_path / "two")[name], weight, atol=3e-4)


def test_the_wait_is_that_of_the_server_in_the_log(train, tmp_path):
    waits = []
    for token_ms in (10, 40):
        (log := tmp_path / f"{token_ms}.jsonl").write_bytes(b"not a record\n" + b"".join(lines(80, token_ms=token_ms)))
        waits.append(train("steps=1", "learning_rate=1e-9", f"latency_from={log}", out=tmp_path / str(token_ms)))
    quick, slow = (each["first_packet_ms"] - FIXED_MS for each in waits)
    assert slow / quick == pytest.approx(4, rel=0.15)


def test_the_wait_follows_a_broker(train, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINDPACE_MQTT_USER", USER)
    monkeypatch.setenv("MINDPACE_MQTT_PASSWORD", PASSWORD)
    with running_mosquitto(tmp_path) as broker:
        over = threading.Event()

        def publish():
            for line in lines(20_000, token_ms=100):
                messages = [("mindpace/turns", line), ("mindpace/turns", b'{"temperature": 21}')]
                multiple(messages, "127.0.0.1", broker.port, auth={"username": USER, "password": PASSWORD})
                if over.wait(0.01):
                    return

        (thread := threading.Thread(target=publish)).start()
        try:
            sample = train("steps=1", "learning_rate=1e-9", f"latency_from=mqtt://127.0.0.1:{broker.port}")
        finally:
            over.set()
            thread.join()
    assert sample["first_packet_ms"] > 3000
    assert "malformed" in capsys.readouterr().err


def test_the_wait_for_the_answer_can_be_the_one_that_counts(train):
    sample = train("steps=1", "learning_rate=1e-9", "reward.wait_for=answer")
    assert sample["answer_ms"] - sample["first_packet_ms"] == pytest.approx(2000 * WORD_SECONDS, abs=10)
    assert sample["latency"] == pytest.approx(np.exp(-sample["answer_ms"] / 1000))


def test_a_resumed_run_finds_its_files_and_takes_a_stages_new_rate(train, tmp_path, monkeypatch):
    (tmp_path / "turns.jsonl").write_bytes(b"".join(lines(80)))
    monkeypatch.chdir(tmp_path)
    start = 'cold_start={"steps": 1, "batch_size": 1, "problems": 1, "toolsets": 0, "conversations": 0}'
    train("steps=1", "latency_from=turns.jsonl", start)
    monkeypatch.chdir(tmp_path / "run")
    recipes.train("grpo", out=tmp_path / "run", resume=True, assignments=["steps=2", "cold_start.learning_rate=1e-5"])
    assert journal.read(tmp_path / "run")[-1]["step"] == 2
    for change, cause in (("cold_start=null", "cannot resume with None"), ("cold_start.steps=2", "cannot be added to")):
        with pytest.raises(MindpaceError, match=cause):
            recipes.train("grpo", out=tmp_path / "run", resume=True, assignments=[change])


@pytest.mark.parametrize("thought", ["6 * 7 = 42", "\n\n"])
def test_the_cold_start_keeps_all_of_a_users_reply(thought):
    chat, reply = byte_chat(), Turn(role="assistant", thought=thought, content="It is 42 euros. Anything else?")
    lessons = cold_start.lessons(chat, 4096, ROW.model_copy(update={"messages": (*ROW.messages, reply)}), Random(1))
    assert any(chat.tokenizer.decode(lesson.learnt).endswith(reply.content) for lesson in lessons)


def test_rollouts_can_be_timed_directly(train):
    assert 0 < train("steps=1", "latency_from=direct")["latency"] < 1


def test_the_shipped_turns_hold_no_words_and_give_a_cost_model():
    assert not any(json.loads(line).get(key) for line in SHIPPED.open() for key in ("transcript", "reply"))
    with LatencySource(str(SHIPPED)) as source:
        assert source.model().costs.token > 1


def test_a_judge_and_a_reward_model_can_give_the_rewards(train, tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", [0])
    RewardModel(4).save(tmp_path / "prosody")
    with mock_llm() as server:
        server.scripts += (
            [says("Verdict: 8")] * 2
            + [says("No idea."), Refusal(400, {}), Refusal(503, {})]
            + [says("Verdict: 8")] * 20
        )
        rewards = "reward.content=judge", f"reward.judge.url={server.url}", "reward.prosody=reward-model"
        sample = train("steps=1", *rewards, f"reward.prosody_from={tmp_path / 'prosody'}")
    assert sample["content"] == 0.8
    assert 0 < sample["prosody"] < 1
    assert journal.read(tmp_path / "run")[-1]["unscored"] == pytest.approx(2 / 12)


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("latency_from=nowhere.jsonl", "nowhere.jsonl"),
        ("reward.weights=fastest", "no reward preset 'fastest'"),
        ("reward.weights.latency=-1", "must be 0 or more"),
        ("reward.content=judge", "needs a judge"),
        ("reward.prosody=reward-model", "must name the folder"),
        ("updates=3", "too few questions for 3 updates"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(train, tmp_path, assignment, cause):
    with pytest.raises(MindpaceError, match=cause):
        train(assignment)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "cause"), [({"answer": None}, "needs the row's answer"), ({"tools": (LAMP,)}, "tools")]
)
def test_a_row_that_cannot_be_rewarded_is_named(train, data, change, cause):
    write_rows(data, [ROW, ROW.model_copy(update=change)])
    with pytest.raises(MindpaceError, match=rf"rows\.jsonl:2: .*{cause}"):
        train()


def test_a_brokers_password_is_neither_stored_nor_shown(tmp_path):
    arguments = ["train", "grpo", "--out", str(tmp_path / "run"), "--latency-from", "mqtt://me:s3cret@127.0.0.1:1"]
    error = CliRunner().invoke(app, arguments).exception
    assert "give them in the environment" in str(error)
    assert "s3cret" not in str(error)
    assert not (tmp_path / "run").exists()


def test_the_cold_start_teaches_three_lengths_of_thought_and_every_tag():
    chat, random = byte_chat(), Random(0)
    rows = mix.word_problems(150, random, held_out=False)
    taught = [
        (row, chat.tokenizer.decode(lesson.learnt))
        for row in rows
        for lesson in cold_start.lessons(chat, 4096, row, random)
    ]
    assert all(any(tag in text for _, text in taught) for tag in cold_start.TAGS)
    worded, bare = (
        sum(text.startswith(f"<think>\n{form(row.messages[-1].thought)}\n") for row, text in taught)
        for form in (str, cold_start.bare)
    )
    assert 0 < worded < bare == len(rows)
    assert any(row.messages[-1].content.endswith(text) for row, text in taught if row.answer in text)
    assert cold_start.bare("They cost 3 * 4.5 = 13.5 dollars.\nSo 20 - 13.5 = 6.5.") == "3*4.5=13.5\n20-13.5=6.5"
    assert cold_start.bare("It rises.\n1 + 1 = 2") == ""


def test_the_paper_size_takes_a_step_on_a_tiny_omni_model(data, tmp_path, tone_voice):
    base = str(random_qwen(tmp_path / "qwen", "qwen2_5_omni"))
    small = "steps=1 batch_size=2 max_tokens=8 thought_tokens=8 cold_start.steps=1 cold_start.batch_size=1"
    few = "cold_start.problems=1 cold_start.toolsets=0 cold_start.conversations=1"
    recipes.train(
        "grpo", out=tmp_path / "run", size="paper", model=base, data=data, assignments=f"{small} {few}".split()
    )
    before, after = stored(tmp_path / "run/cold-start"), stored(tmp_path / "run")
    assert any((before[name] != after[name]).any() for name in before)


@pytest.mark.models
def test_a_tiny_run_speaks_its_rollouts_and_can_be_served(tmp_path):
    from mindpace.training.evaluation.run import evaluate

    recipes.train("grpo", out=tmp_path / "run", size="tiny")
    assert journal.read(tmp_path / "run")[-1]["held_out_pitch_semitones"] > 1
    assert find(str(tmp_path / "run/cold-start")).description.paced
    config = Config(model=str(tmp_path / "run"), precision="fp32")
    evaluate("problems", config, out=tmp_path / "eval.json", limit=1, max_tokens=8)
    assert (tmp_path / "eval.json").exists()
