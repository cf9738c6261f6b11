from itertools import pairwise

import numpy as np
import pytest

from mindpace.articulation.phonemes import Phonemiser
from mindpace.audio.formats import resample
from mindpace.formulation.recogniser import Transcript
from mindpace.measures import word_error
from mindpace.runtime.engine import finish

WORDS = "Most of the apples in the basket were ripe and sweet.".split()  # noqa: SIM905


def drain(speech, seconds):
    pieces = [np.zeros(0, np.float32)]
    while len(piece := speech.render(seconds)):
        pieces.append(piece)
    return np.concatenate(pieces)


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
    speech = piper.begin(speed=1)
    speech.add(WORDS, None)
    np.testing.assert_allclose(drain(speech, 0.2), piper.vocode(plan[0]), atol=2e-3)


@pytest.mark.models
def test_a_sentence_in_phrases_is_intelligible_and_its_words_are_timed(piper, moonshine):
    speech, pieces, starts = piper.begin(speed=1), [], []
    for start, end in ((0, 2), (2, 4), (4, len(WORDS))):
        *words, total = speech.add(WORDS[start:end], WORDS[end] if end < len(WORDS) else None)
        starts += words
        pieces.append(drain(speech, 0.3))
    audio = np.concatenate(pieces)

    def hear(samples):
        return finish(moonshine.transcribe(resample(samples, piper.rate, 16_000), Transcript())).text

    assert (len(audio), len(starts)) == (total, len(WORDS))
    assert word_error([" ".join(WORDS)], [hear(audio)]) < 0.2
    first_seven = hear(audio[: starts[7]]).lower()
    assert "basket" in first_seven
    assert "ripe" not in first_seven


@pytest.mark.models
@pytest.mark.parametrize("words", [["..."], ["你好"], ["x" * 70], ["a", "-", "b"]])
def test_odd_words_give_as_much_sound_as_planned(piper, words):
    speech = piper.begin(speed=1.5)
    bounds = speech.add(words, None)
    assert bounds == sorted(bounds)
    assert (len(bounds), len(drain(speech, 1))) == (len(words) + 1, bounds[-1])
