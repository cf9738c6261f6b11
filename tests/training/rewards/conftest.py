from pathlib import Path

import pytest

from mindpace.training.rewards import prosody
from mindpace.training.rewards.judge import Judge
from tests.scripted import Loudness, ScriptedModel


@pytest.fixture(scope="session")
def ljspeech():
    folder = Path(__file__).parents[4] / "shared/data/ljspeech"
    if not folder.is_dir():
        pytest.skip(f"needs the clips LJ001-0001 to LJ001-0032 of LJ Speech in {folder}")
    return folder


@pytest.fixture
def any_sound_is_speech(monkeypatch):
    monkeypatch.setattr(prosody, "_detector", Loudness)


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def judge(model):
    return Judge(model)
