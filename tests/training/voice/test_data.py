"""Texts, examples and the aligner."""

from itertools import islice

import numpy as np
import pytest

from mindpace.articulation.timing import FRAME, POINTS, RATE
from mindpace.audio.levels import first_audible
from mindpace.errors import MindpaceError
from mindpace.training.voice import texts
from mindpace.training.voice.alignment import align
from mindpace.training.voice.examples import LEAD, analyse, load_examples, save_examples
from mindpace.training.voice.teacher import teach
from tests.audio.test_pitch import glide

SENTENCE = "She sells fresh bread at the market, and her brother fixes old clocks."


def frames_of(audio):
    return audio.reshape(-1, FRAME)[:, :6]


def test_sentences_come_from_text_files_of_any_make(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffAsk Dr. Lee first. Then wait!\r\n\r\n* * *\r\nThen wait!\r\n".encode())
    (tmp_path / "b.txt").write_text("long " * 40 + "\nA last line")
    assert texts.read_sentences(tmp_path) == ["Ask Dr. Lee first.", "Then wait!", "A last line"]
    assert texts.read_sentences(tmp_path / "b.txt") == ["A last line"]


def test_sentences_come_from_wordnets_examples(tmp_path):
    for name in texts.WORDNET_FILES:
        (tmp_path / name).write_text(f'001 n | a gloss; "an example of {name[5:]}"; "short"  \n')
    assert texts.read_sentences(tmp_path) == [f"an example of {kind}" for kind in ("adj", "adv", "noun", "verb")]


@pytest.mark.parametrize("content, message", [(b"\n12\n", "holds no sentence"), (b"caf\xe9", "not UTF-8")])
def test_unusable_text_is_refused(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(MindpaceError, match=message):
        texts.read_sentences(tmp_path)


def test_the_script_mixes_given_sentences_with_an_assistants_and_is_spoken_text():
    lines = list(islice(texts.script(["zebras graze"], seed=1), 300))
    assert 120 < lines.count("zebras graze.") < 180
    assert 60 < sum("zebras" not in line and "graze" not in line for line in lines) < 120
    assert all(line[-1] in ".?!" and not set(line) & set("{}0123456789$%") for line in lines)
    assert lines[:50] == list(islice(texts.script(["zebras graze"], seed=1), 50))


def test_an_example_starts_with_its_first_sound_and_fills_its_frames(tmp_path):
    tone, silence = glide(200, 200)[0][: RATE // 2], np.zeros(RATE // 2, np.float32)
    audio = np.concatenate([silence, tone, tone / 10, silence])
    example = analyse(audio, "ab.", np.array([0, 1, 1.5]) * RATE, frames_of)

    assert example.durations.tolist() == [RATE // 2 + LEAD, RATE // 2, 14 * FRAME - RATE - LEAD]
    assert example.latents.shape == (14, 6)
    assert example.pitch.shape == example.phase.shape == (14 * POINTS,)
    assert (example.energy[0] - example.energy[1], example.energy[2]) == pytest.approx((20, -70), abs=0.2)
    assert 2 ** np.median(example.pitch) == pytest.approx(200, rel=0.01)
    assert analyse(silence, "a", np.zeros(1), frames_of) is None

    save_examples([example, example], tmp_path / "shard")
    np.testing.assert_equal(list(map(vars, load_examples(tmp_path / "shard"))), [vars(example)] * 2)


@pytest.mark.models
def test_a_shifted_teacher_is_higher_and_no_faster():
    usual, high = (analyse(*teach("ljspeech", SENTENCE, shift=shift), frames_of) for shift in (0, 3))
    assert 12 * (np.median(high.pitch) - np.median(usual.pitch)) == pytest.approx(3, abs=0.7)
    assert high.durations.sum() == pytest.approx(usual.durations.sum(), rel=0.08)


@pytest.mark.models
def test_the_aligner_finds_another_speakers_phonemes():
    reading, _, starts = teach("ljspeech", SENTENCE)
    audio, _, truth = teach("john", SENTENCE, pace=0.8)
    noise = np.random.default_rng(0).normal(0, 0.001, RATE + len(audio))
    audio, truth = (np.pad(audio, (RATE, 0)) + noise).astype(np.float32), truth + RATE

    errors = np.abs(align(audio, reading, starts) - truth)[1:] / RATE
    onset = first_audible(audio, RATE)
    evenly = np.abs(onset + starts * (len(audio) - onset) / len(reading) - truth)[1:] / RATE
    assert np.median(errors) < 0.025
    assert errors.mean() < evenly.mean() / 2
    assert align(audio[: RATE + RATE // 2], reading, starts) is None
