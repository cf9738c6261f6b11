import os
import shutil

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


def test_only_a_further_source_that_is_a_folder_changes_the_name(tmp_path):
    def prepare(*sources):
        return models.prepared("HuggingFaceTB/SmolLM2-360M-Instruct", "v1", print, sources).name

    assert prepare() == prepare("some/base") == "HuggingFaceTB_SmolLM2-360M-Instruct-ffd15ef0.v1"
    before = prepare(str(tmp_path))
    (tmp_path / "model.safetensors").touch()
    assert len({prepare(), before, prepare(str(tmp_path))}) == 3


def unused_form(name, size):
    folder = models.prepared(name, "v1", lambda folder: (folder / "weights").write_bytes(bytes(size)))
    os.utime(folder, (0, 0))
    return folder


def test_a_users_own_folders_in_the_cache_stay(monkeypatch):
    form = unused_form("old", 100)
    names = ("my-run-20270104.bak", "partial-20270104", f"{form.name}.bak")
    own = [shutil.copytree(form, models.CACHE / name) for name in names]
    monkeypatch.setattr(models, "SMALL_CACHE_BYTES", 1)
    unused_form("new", 100)
    assert not form.exists() and all((folder / "weights").exists() for folder in own)


def test_a_large_form_pushes_out_only_large_ones(monkeypatch):
    monkeypatch.setattr(models, "SMALL_FORM_BYTES", 100)
    monkeypatch.setattr(models, "LARGE_CACHE_BYTES", 600)
    folders = [unused_form("voice", 20), unused_form("1b", 200), unused_form("8b", 900)]
    assert [folder.exists() for folder in folders] == [True, False, True]


def test_a_full_cache_loses_the_forms_that_went_unused_the_longest(monkeypatch):
    def prepare(name):
        return models.prepared(name, "v1", lambda folder: (folder / "weights").write_bytes(bytes(100)))

    folders = {name: prepare(name) for name in ("used", "oldest", "older", "old")}
    (other := models.CACHE / "voice-examples").mkdir()
    for at, folder in enumerate([other, *folders.values()]):
        os.utime(folder, (at, at))
    prepare("used")
    monkeypatch.setattr(models, "SMALL_CACHE_BYTES", 300)
    folders["new"] = prepare("new")
    assert [name for name, folder in folders.items() if folder.exists()] == ["used", "old", "new"]

    monkeypatch.setattr(models, "SMALL_CACHE_BYTES", 1)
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
