from itertools import pairwise

import numpy as np
import pytest

from mindpace.articulation.phonemes import Phonemiser
from mindpace.core.styles import NEUTRAL
from tests.articulation.test_voices import WORDS, drain


def test_word_starts_survive_espeaks_joining():
    phonemes, starts = Phonemiser("en")(["one", "of", "the", "cats."])
    assert ["".join(phonemes[start:end]).strip() for start, end in pairwise(starts)] == [
        "wˈɒn",
        "ɒv",
        "ðə",
        "kˈats.",
    ]


@pytest.mark.models
def test_windows_give_the_same_sound_as_the_whole(piper, monkeypatch):
    plan = piper.plan(WORDS, speed=1)
    monkeypatch.setattr(piper, "plan", lambda *_: plan)
    speech = piper.begin("ljspeech")
    speech.add(WORDS, None, NEUTRAL)
    np.testing.assert_allclose(drain(speech, 0.2), piper.vocode(plan[0]), atol=2e-3)
