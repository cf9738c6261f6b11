"""The RVQ voice's bookkeeping, on random weights. `test_voices` listens to the trained one."""

import json
import shutil

import numpy as np
import pytest
import torch

from mindpace import models
from mindpace.articulation.network import load_network
from mindpace.articulation.rvq import SENTENCE_GAP, RvqVoice
from mindpace.articulation.timing import FRAME, RATE
from mindpace.core.styles import NEUTRAL, Controls
from mindpace.errors import MindpaceError
from tests.articulation.test_score import latents, random_notes, score_of
from tests.articulation.test_voices import WORDS, drain
from tests.articulation.tiny import save_codec, save_voice


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("rvq")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models, "CACHE", home / "cache")
        yield save_voice(home / "voice", save_codec(home / "codec"))


@pytest.fixture(scope="module")
def voice(folder):
    return RvqVoice(1, folder)


def test_the_export_gives_the_codes_of_the_torch_network(voice, folder):
    network, score, twin = load_network(folder), score_of(random_notes(33)), score_of(random_notes(33))
    frames = score.ready
    expected = voice.codec.quantise(latents(network, twin, frames).numpy())
    np.testing.assert_array_equal(voice.codes(score.sound(frames), 1, frames), expected)
    assert len(np.unique(expected)) > 8

    phonemes = random_notes(21)["phoneme"].copy()
    with torch.no_grad():
        duration, pitch, energy = network.prosody(torch.from_numpy(phonemes)[None], torch.tensor([1]))
    notes = voice.plan(phonemes, 1, NEUTRAL)
    np.testing.assert_allclose(notes["duration"], duration[0], atol=1.1)
    np.testing.assert_allclose(notes["pitch"], 6.7 + pitch[0], atol=1e-4)
    np.testing.assert_allclose(notes["energy"], energy[0], atol=1e-3)


def test_each_control_moves_its_own_quantity(voice):
    phonemes = voice.design.numbers("bɪt kat sat.")
    usual, fast, high, flat = (
        voice.plan(phonemes, 0, Controls(**change)) for change in ({}, {"pace": 2}, {"pitch": 3}, {"liveliness": 0})
    )
    np.testing.assert_allclose(fast["duration"], usual["duration"] / 2, atol=1)
    np.testing.assert_allclose(high["pitch"], usual["pitch"] + 0.25, atol=1e-5)
    np.testing.assert_allclose(flat["pitch"], 7.7, atol=1e-5)
    peaks = usual["energy"] > -18
    assert 0 < peaks.sum() < len(peaks)
    np.testing.assert_allclose(flat["energy"], np.where(peaks, (usual["energy"] - 18) / 2, usual["energy"]), atol=1e-4)
    assert (fast["pitch"] == usual["pitch"]).all()
    assert (high["duration"] == usual["duration"]).all()


def test_phrases_follow_on_and_only_part_of_a_frame_is_held_back(voice):
    speech, rendered, end = voice.begin("low"), 0, 0
    for words, following in ((WORDS[:1], "of"), (WORDS[1:3], ""), ([], "ap"), (WORDS[3:], None)):
        bounds = speech.add(words, following, NEUTRAL)
        assert (bounds[0], len(bounds)) == (end, len(words) + 1)
        assert (np.diff(bounds) > 0).all()
        rendered, end = rendered + len(drain(speech, 0.5)), bounds[-1]
        assert rendered == end // FRAME * FRAME
    assert rendered == end


def test_a_reply_opens_with_one_frame_and_each_sentence_starts_afresh(voice):
    speech = voice.begin("high")
    length = speech.add(WORDS, None, NEUTRAL)[-1]
    start, *_, end = speech.add(WORDS, None, NEUTRAL)
    first = speech.render(0.8)
    audio = np.concatenate([first, drain(speech, 0.8)])

    assert (len(first), start, len(audio)) == (FRAME, length + SENTENCE_GAP * RATE, end)
    assert not audio[length - 1 : start].any()
    np.testing.assert_allclose(audio[start:], audio[:length], atol=1e-4)


@pytest.mark.parametrize("words", [[], ["..."], ["-", "..."]])
def test_a_sentence_without_sounds_is_no_sound(voice, words):
    speech = voice.begin("high")
    assert speech.add(words, None, NEUTRAL) == [0] * (len(words) + 1)
    assert not len(speech.render(1))


@pytest.mark.parametrize("words", [["😀"], ["Привет", "мир"], ["Llanfairpwllgwyngyll" * 4], ["Bach", "?", "née"]])
@pytest.mark.parametrize("following", [None, "", "?"])
def test_odd_words_keep_the_count(voice, words, following):
    speech = voice.begin("high")
    bounds = speech.add(words, following, NEUTRAL) + speech.add([], None, NEUTRAL)
    assert bounds == sorted(bounds)
    assert (len(bounds), len(drain(speech, 1))) == (len(words) + 2, bounds[-1])


@pytest.mark.parametrize("following", [None, "most"], ids=["sentences", "one endless sentence"])
def test_what_has_been_sounded_is_let_go(voice, following):
    speech = voice.begin("high")

    def held_after(phrases):
        for _ in range(phrases):
            speech.add(WORDS[:6], following, Controls(pace=2))
            drain(speech, 2)
        return len(speech._sentences), sum(len(sentence.score.settled) for sentence in speech._sentences)

    (early_sentences, early_notes), (late_sentences, late_notes) = held_after(10), held_after(40)
    assert late_sentences == early_sentences <= 1
    assert late_notes <= early_notes + 10


@pytest.mark.parametrize(
    "change, message",
    [
        ({"speakers": []}, "model.json is damaged: speakers"),
        ({"pitches": [7.0]}, "model.json is damaged: .*a pitch and an energy"),
        ({"latent_width": 22}, "do not fit its model.json"),
    ],
)
def test_a_damaged_voice_is_refused(folder, tmp_path, change, message):
    described = json.loads((folder / "model.json").read_text())
    described["config"] |= change
    shutil.copy(folder / "model.safetensors", tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(described))
    with pytest.raises(MindpaceError, match=message):
        load_network(tmp_path)
