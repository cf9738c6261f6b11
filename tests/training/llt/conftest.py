import pytest

from mindpace import models
from mindpace.training import retrying
from mindpace.training.llt import describers
from mindpace.training.policy import optimise
from tests.scripted import ToneRecogniser
from tests.training.llt.school import school, write_questions
from tests.training.undecided import scripted_brains


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """No real model is loaded, and nothing waits."""
    monkeypatch.setattr(models, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(optimise, "load_brains", scripted_brains)
    monkeypatch.setattr(describers, "load_recogniser", lambda name, threads: ToneRecogniser())
    monkeypatch.setattr(retrying, "PAUSES", (0, 0))


@pytest.fixture
def server(scripted):
    with school() as running:
        yield running


@pytest.fixture
def data(tmp_path):
    return write_questions(tmp_path / "data", 3)
