import json
import sys
from pathlib import Path

import pytest

from mindpace.benchmarks.codec import cpu
from mindpace.benchmarks.codec.run import run
from mindpace.benchmarks.codec.trials import Trial, take_turns
from mindpace.codec.export import export
from mindpace.codec.pretrained import streaming_decoder
from mindpace.errors import MindpaceError
from tests.codec.tiny import save_tiny_mimi, tiny_mimi


def test_the_report_holds_times_ratios_and_errors(tmp_path, capsys):
    run(save_tiny_mimi(tmp_path / "mimi"), steps=3, out=tmp_path / "out/codec.json")
    rows = {row["name"]: row for row in json.loads((tmp_path / "out/codec.json").read_text())["rows"]}
    ours, theirs = rows["cpu, int8"], rows["transformers"]
    assert ours["speed_up"] == pytest.approx(theirs["ms"]["value"] / ours["ms"]["value"])
    assert rows["cpu, fp32"]["largest_error"] < 1e-5 < ours["largest_error"]
    assert ours["snr_db"] > 30
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("floor, fp32", "floor, int8", "quantise 10 frames"))


def test_the_floor_counts_the_weights_but_not_the_codebooks(tmp_path):
    def bytes_read(**settings):
        decoder = streaming_decoder(tiny_mimi(**settings))
        export(decoder, tmp_path, int8=False)
        return cpu._bytes_read(tmp_path, decoder.layout)

    ten_more_units = 10 * 2 * (36 + 1 + 36) * 4  # In both layers: weights in, a bias, and weights out.
    assert bytes_read(codebook_size=64, intermediate_size=60) - bytes_read() == ten_more_units


def test_trials_take_turns_and_drop_each_turns_first_step():
    clock = iter(range(100))
    trials = [Trial("group", name, lambda: next(clock) / 1000) for name in "ab"]
    take_turns(trials, steps=12)
    assert [trial.times_ms for trial in trials] == [[*range(1, 11), 23, 24], [*range(12, 22), 26, 27]]


@pytest.mark.parametrize(
    "python, message", [("/no/python", "cannot run --moshi-python"), (sys.executable, "No module named 'moshi'")]
)
def test_a_peer_that_cannot_run_says_why(python, message):
    with pytest.raises(MindpaceError, match=message), cpu._moshi(Path(python), threads=1):
        pass


@pytest.mark.parametrize(
    "options, message",
    [
        ({"device": "tpu"}, "cpu or cuda"),
        ({"steps": 0}, "at least 1"),
        ({"model": "folder", "random_weights": True}, "--random-weights goes with"),
        ({"model": "encodec", "moshi_python": Path("python")}, "--moshi-python goes with"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message):
    with pytest.raises(MindpaceError, match=message):
        run(**options)
