"""What the runtime relies on, for every voice."""

import numpy as np
import pytest

from mindpace.articulation.choice import RVQ, choose
from mindpace.audio.formats import resample
from mindpace.audio.levels import first_audible
from mindpace.core.steps import finish
from mindpace.core.styles import NEUTRAL, STYLES, Controls
from mindpace.formulation.recogniser import Transcript
from mindpace.measures import word_error

pytestmark = pytest.mark.models

WORDS = "Most of the apples in the basket were ripe and sweet.".split()  # noqa: SIM905


@pytest.fixture(scope="module", params=["piper", RVQ])
def voice(request):
    return request.getfixturevalue("piper") if request.param == "piper" else choose(RVQ).load(threads=2)


def drain(speech, seconds):
    pieces = [np.zeros(0, np.float32)]
    while len(piece := speech.render(seconds)):
        pieces.append(piece)
    return np.concatenate(pieces)


def begin(voice, words, controls=NEUTRAL):
    speech = voice.begin(voice.speakers[0])
    return speech, speech.add(words, None, controls)


def test_each_speaker_is_intelligible_in_phrases_and_its_words_are_timed(voice, moonshine):
    def hear(samples):
        return finish(moonshine.transcribe(resample(samples, voice.rate, 16_000), Transcript())).text

    for speaker in voice.speakers:
        speech, pieces, starts = voice.begin(speaker), [], []
        for start, end, style in ((0, 2, "neutral"), (2, 4, "neutral"), (4, len(WORDS), "calm")):
            *words, total = speech.add(WORDS[start:end], WORDS[end] if end < len(WORDS) else None, STYLES[style])
            starts += words
            pieces.append(drain(speech, 0.3))
        audio = np.concatenate(pieces)

        assert (audio.dtype, len(audio), len(starts)) == (np.float32, total, len(WORDS))
        assert word_error([" ".join(WORDS)], [hear(audio)]) < 0.2
        first_seven = hear(audio[: starts[7]]).lower()
        assert "basket" in first_seven
        assert "ripe" not in first_seven


def test_two_replies_at_once_sound_as_each_does_alone(voice):
    alone = drain(begin(voice, WORDS)[0], 0.8)
    (speech, _), (other, _) = begin(voice, WORDS), begin(voice, WORDS[::-1])
    pieces = []
    while len(piece := speech.render(0.8)):
        pieces.append(piece)
        other.render(0.8)
    np.testing.assert_allclose(np.concatenate(pieces), alone, atol=1e-4)
    assert max(map(len, pieces)) < 0.9 * voice.rate


def test_pace_sets_the_length(voice):
    slow, usual, fast = (begin(voice, WORDS, Controls(pace=pace))[1][-1] for pace in (0.5, 1, 1.5))
    assert slow > 1.5 * usual > 1.5 * 1.15 * fast


def test_an_empty_phrase_ends_the_sentence(voice):
    speech = voice.begin(voice.speakers[0])
    speech.add(WORDS[:4], "", NEUTRAL)
    (end,) = speech.add([], None, NEUTRAL)
    assert len(drain(speech, 1)) == end


@pytest.mark.parametrize("words", [["..."], ["你好"], ["x" * 70], ["a", "-", "b"]])
def test_odd_words_give_as_much_sound_as_planned(voice, words):
    speech, bounds = begin(voice, words, Controls(pace=2, pitch=6, liveliness=2))
    audio = drain(speech, 1)
    assert bounds == sorted(bounds)
    assert (len(bounds), len(audio)) == (len(words) + 1, bounds[-1])
    assert np.isfinite(audio).all()


def test_a_reply_opens_without_a_long_silence(voice):
    assert first_audible(drain(begin(voice, WORDS[:3])[0], 1), voice.rate) < 0.2 * voice.rate
