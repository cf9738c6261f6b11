"""Fixtures with real models. Tests that use them carry the `models` mark."""

from pathlib import Path

import numpy as np
import pytest

from mindpace.audio.formats import resample
from mindpace.clients.local_server import local_server


@pytest.fixture(scope="session")
def server_url():
    with local_server() as url:
        yield url


@pytest.fixture(scope="session")
def piper():
    from mindpace.articulation.piper import Piper

    return Piper(threads=2, steady=True)


@pytest.fixture(scope="session")
def moonshine():
    from mindpace.formulation.recogniser import load_recogniser
    from mindpace.runtime.config import Config

    return load_recogniser(Config().recogniser, threads=2)


@pytest.fixture(scope="session")
def say(piper):
    def say(text, rate=24_000):
        frames, _ = piper.plan(text.split(), speed=1)
        return np.clip(resample(piper.vocode(frames), piper.rate, rate), -1, 1)

    return say


@pytest.fixture(scope="session")
def librispeech():
    folder = Path(__file__).parents[2] / "shared/data/librispeech"
    if not folder.is_dir():
        pytest.skip(f"needs LibriSpeech clips with a metadata.jsonl in {folder}")
    return folder
