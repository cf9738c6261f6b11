import json

import pytest

from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import find
from mindpace.training import recipes

OWN = {"messages": [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hello."}]}


@pytest.mark.models
def test_a_tiny_run_learns_and_leaves_a_paced_model(tmp_path):
    (data := tmp_path / "own.jsonl").write_text(
        "\n".join(json.dumps(OWN | more) for more in ({}, {"split": "validation"}))
    )
    recipes.train("pace", out=tmp_path / "run", size="tiny", data=data)
    first, *_, last = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    assert last["held_out_problems_loss"] < first["held_out_problems_loss"]
    assert "held_out_own_loss" in last
    assert find(str(tmp_path / "run")).description.paced


def test_a_bad_row_stops_the_run_before_any_model_is_fetched(tmp_path):
    (data := tmp_path / "own.jsonl").write_text(json.dumps(OWN) + '\n{"messages": []}\n')
    with pytest.raises(MindpaceError, match=r"own\.jsonl:2"):
        recipes.train("pace", out=tmp_path / "run", size="tiny", data=data, model="no/such-model")
    assert not (tmp_path / "run").exists()
