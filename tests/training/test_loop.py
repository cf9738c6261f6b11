import json
import os
import signal
import socket
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from filelock import FileLock
from safetensors import safe_open

from mindpace import checkpoints
from mindpace.errors import MindpaceError
from mindpace.training import journal
from mindpace.training.batches import batches
from mindpace.training.loop import learning_rate
from mindpace.training.run import Options, execute
from mindpace.training.settings import LoopSettings, changed
from tests.training import toy_recipe


def train(out, *assignments, **options):
    options = {"size": "tiny"} | options
    execute("toy", toy_recipe.SIZES, toy_recipe.train, Options(out, assignments=assignments, **options))
    return checkpoints.load(out, "toy", 1)[1]


def command(out, *arguments, **environment):
    line = [sys.executable, toy_recipe.__file__, "train", "toy", "--out", out, *arguments]
    return subprocess.Popen(line, env=os.environ | environment)


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_close(weights, expected):
    for name, weight in expected.items():
        np.testing.assert_allclose(weights[name], weight, atol=1e-4)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    train(out, seed=3)
    return out


def test_a_run_learns_and_leaves_its_model_metrics_and_plot(finished):
    assert set(contents(finished)) == {
        *("run.json", "metrics.jsonl", "metrics.png", "model.json", "model.safetensors"),
        *("checkpoints/first.safetensors", "checkpoints/second.safetensors"),
    }
    rows = journal.read(finished)
    assert [row["step"] for row in rows if row["stage"] == "first"] == [0, 3, 6, 9, 10, 12, 15, 18, 20]
    assert rows[-1]["held_out_loss"] < rows[0]["held_out_loss"] / 10
    with safe_open(finished / "checkpoints/first.safetensors", "np") as file:
        saved = set(file.keys())
    assert {"model/1.running_mean", "model/3.weight", "optimiser/0/exp_avg"} <= saved
    assert "model/0.weight" not in saved


def test_a_killed_run_resumes_to_the_same_bytes(finished, tmp_path):
    killed = command(tmp_path, "--size", "tiny", "--seed", "3", KILL_AT_CALL="37")
    assert killed.wait() == -signal.SIGKILL
    assert [journal.read(tmp_path)[-1][key] for key in ("stage", "step")] == ["second", 15]
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"stage": "sec')
    train(tmp_path, resume=True, size=None)
    assert contents(tmp_path) == contents(finished)


def test_another_seed_gives_another_model(finished, tmp_path):
    assert not np.allclose(train(tmp_path, seed=4)["3.weight"], checkpoints.load(finished, "toy", 1)[1]["3.weight"])


@pytest.mark.parametrize(
    ("assignments", "options", "cause"),
    [
        ([], {}, "add --resume"),
        ([], {"resume": True, "seed": 4}, "seed 3"),
        ([], {"resume": True, "size": "cpu"}, "size 'tiny'"),
        (["network.width=8"], {"resume": True}, "network.width 16"),
    ],
)
def test_an_existing_run_is_left_as_it_is(finished, assignments, options, cause):
    before = contents(finished)
    with pytest.raises(MindpaceError, match=cause):
        train(finished, *assignments, **options)
    assert contents(finished) == before


def test_a_folder_that_is_no_run_or_is_in_use_is_refused(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(MindpaceError, match="another run"):
        train(tmp_path)
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(MindpaceError, match="holds no training run"):
        train(tmp_path, resume=True)


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(tmp_path):
    with pytest.raises(MindpaceError, match="not finite at step 14 of first; the checkpoint of step 10 is intact"):
        train(tmp_path, "poisoned_call=14")
    assert all(np.isfinite(weight).all() for weight in checkpoints.load(tmp_path, "toy", 1)[1].values())
    train(tmp_path, "steps=11", resume=True)  # Too few steps to meet the poison again.
    assert [row["step"] for row in journal.read(tmp_path)] == [0, 3, 6, 9, 10, 11] * 2


def test_a_damaged_checkpoint_is_named(tmp_path):
    train(tmp_path, "steps=1")
    (tmp_path / "checkpoints/first.safetensors").write_bytes(b"oops")
    with pytest.raises(MindpaceError, match=r"first\.safetensors is damaged"):
        train(tmp_path, resume=True)


@pytest.mark.parametrize(
    ("assignments", "options", "cause"),
    [
        (["step=3"], {}, "unknown setting 'step'; use steps, .*network.width"),
        (["steps.deep=3"], {}, "unknown setting"),
        (["steps"], {}, "key=value"),
        (["steps=0"], {}, "setting steps"),
        (["learning_rate=NaN"], {}, "setting learning_rate"),
        (["trackers=abacus"], {}, "tracker 'abacus'"),
        ([], {"start": "missing"}, "--from .*missing does not exist"),
        ([], {"data": "."}, "takes no data"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(tmp_path, assignments, options, cause):
    with pytest.raises(MindpaceError, match=cause):
        train(tmp_path / "out", *assignments, **{key: tmp_path / name for key, name in options.items()})
    assert not (tmp_path / "out").exists()


def test_settings_are_read_by_their_type():
    assignments = ["learning-rate=3e-4", "betas=0.8,0.9", "precision=no", "network.width = 4", "threads=null"]
    settings = changed(toy_recipe.SIZES["tiny"], assignments)
    assert (settings.learning_rate, settings.betas, settings.precision) == (3e-4, (0.8, 0.9), "no")
    assert (settings.network.width, settings.threads) == (4, None)


def test_uneven_micro_batches_and_two_processes_match_one_batch(tmp_path):
    settings = ["noisy=false", "batch_size=7", "steps=5"]
    whole = train(tmp_path / "whole", *settings)
    assert_close(train(tmp_path / "micro", *settings, "micro_batch_size=3"), whole)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    world = {
        "OMP_NUM_THREADS": "1",
        "ACCELERATE_USE_CPU": "1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "WORLD_SIZE": "2",
    }
    arguments = ["--size=tiny", *(f"--set={setting}" for setting in [*settings, "micro_batch_size=3"])]
    processes = [command(tmp_path / "two", *arguments, **world, RANK=rank, LOCAL_RANK=rank) for rank in "01"]
    assert [process.wait() for process in processes] == [0, 0]
    assert_close(checkpoints.load(tmp_path / "two", "toy", 1)[1], whole)
    for row, expected in zip(journal.read(tmp_path / "two"), journal.read(tmp_path / "whole"), strict=True):
        assert row == expected | {name: pytest.approx(expected[name], rel=1e-4) for name in row.keys() - {"stage"}}


def test_the_rate_rises_then_falls_on_a_cosine():
    settings = LoopSettings(steps=10, warmup=0.2, learning_rate=1, final_rate=0.2)
    assert [learning_rate(settings, step) for step in (1, 2, 3, 7)] == pytest.approx([0.5, 1, 1, 0.6])


def test_batches_cover_the_examples_group_by_length_and_start_anywhere():
    lengths = np.random.default_rng(0).permutation(40).tolist()
    taken = list(islice(batches(40, 4, seed=1, lengths=lengths), 25))
    assert sorted(index for batch in taken[:10] for index in batch) == list(range(40))
    assert {np.ptp([lengths[index] for index in batch]) for batch in taken} == {3}
    assert taken[:10] != taken[10:20]
    assert list(islice(batches(40, 4, seed=1, skip=13, lengths=lengths), 12)) == taken[13:]


def test_without_the_train_extra_the_message_says_how_to_get_it(tmp_path):
    program = "import sys; sys.modules.update(accelerate=None, torch=sys); from mindpace.cli import main; main()"
    line = [sys.executable, "-c", program, "train", "voice", "--out", tmp_path]
    result = subprocess.run(line, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "pip install 'mindpace[train]'" in result.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"kind": "brain"}, "a brain, not a toy"), ({"version": 2}, "upgrade mindpace"), ({"config": 1}, "damaged")],
)
def test_a_model_of_another_kind_or_format_is_refused(tmp_path, change, cause):
    weights = np.arange(6).reshape(2, 3).T
    checkpoints.save(tmp_path, "toy", 1, {}, {"weights": weights})
    np.testing.assert_array_equal(checkpoints.load(tmp_path, "toy", 1)[1]["weights"], weights)
    description = tmp_path / "model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | change))
    with pytest.raises(MindpaceError, match=cause):
        checkpoints.load(tmp_path, "toy", 1)
