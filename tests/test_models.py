import os

import pytest

from mindpace import models
from mindpace.errors import MindpaceError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "CACHE", tmp_path / "cache")


def test_an_interrupted_build_is_redone_and_a_finished_one_is_kept():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        models.prepared("some/model", "v1", interrupted)
    folder = models.prepared("some/model", "v1", lambda folder: (folder / "whole").touch())
    assert models.prepared("some/model", "v1", interrupted) == folder
    assert [file.name for file in folder.iterdir()] == ["whole"]


def test_a_local_model_is_prepared_again_when_its_files_change(tmp_path):
    weights = tmp_path / "mine/model.safetensors"
    weights.parent.mkdir()
    results = []
    for content in ("old", "newer"):
        weights.write_text(content)
        folder = models.prepared(str(weights.parent), "v1", lambda to: (to / "copy").write_text(weights.read_text()))
        results.append((folder / "copy").read_text())
    assert results == ["old", "newer"]


def test_a_full_cache_loses_the_forms_that_went_unused_the_longest(monkeypatch):
    def prepare(name):
        return models.prepared(name, "v1", lambda folder: (folder / "weights").write_bytes(bytes(100)))

    folders = {name: prepare(name) for name in ("used", "oldest", "older", "old")}
    (other := models.CACHE / "voice-examples").mkdir()
    for at, folder in enumerate([other, *folders.values()]):
        os.utime(folder, (at, at))
    prepare("used")
    monkeypatch.setattr(models, "CACHE_BYTES", 300)
    folders["new"] = prepare("new")
    assert [name for name, folder in folders.items() if folder.exists()] == ["used", "old", "new"]

    monkeypatch.setattr(models, "CACHE_BYTES", 1)
    folders["huge"] = prepare("huge")
    assert [name for name, folder in folders.items() if folder.exists()] == ["used", "new", "huge"]
    assert other.exists()


def test_a_converter_that_fails_gives_its_last_line(tmp_path):
    with pytest.raises(MindpaceError, match=r"'mine' could not be prepared: .*missing\.onnx"):
        models.convert("mine", "mindpace.articulation.piper_export", tmp_path / "missing.onnx", tmp_path)


def test_an_unusable_cache_is_named():
    models.CACHE.touch()
    with pytest.raises(MindpaceError, match="XDG_CACHE_HOME"):
        models.prepared("some/model", "v1", print)
