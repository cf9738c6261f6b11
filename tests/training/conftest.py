import pytest


@pytest.fixture(scope="session")
def undecided(tmp_path_factory):
    from tests.training.undecided import undecided_checkpoint

    return undecided_checkpoint(tmp_path_factory.mktemp("undecided"))


@pytest.fixture
def tone_voice(monkeypatch):
    """Rollouts are spoken in tones, which count as speech."""
    from mindpace.training.policy import optimise
    from mindpace.training.rewards import prosody
    from tests.scripted import Loudness
    from tests.training.undecided import scripted_brains

    monkeypatch.setattr(optimise, "load_brains", scripted_brains)
    monkeypatch.setattr(prosody, "_detector", Loudness)
