from mindpace import checkpoints
from mindpace.formulation.checkpoint import BASE_MODEL, KIND, VERSION, find


def test_a_folder_named_like_the_shipped_model_is_not_taken_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoints.save(tmp_path / "paced", KIND, VERSION, {"base": "my/own"}, {})
    assert find(find("./paced").name).description.base == "my/own"
    assert find("paced").description.base == BASE_MODEL
