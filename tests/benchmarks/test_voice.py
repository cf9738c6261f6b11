import json
import math

import numpy as np
import pytest

from mindpace.benchmarks.voice import judges, readings, timing
from mindpace.benchmarks.voice.comparisons import Target, difference, ratio
from mindpace.benchmarks.voice.run import bench_voice
from mindpace.core.clock import RATE
from mindpace.errors import MindpaceError
from tests.scripted import ToneVoice

SENTENCES = readings.written_sentences()


def glide(centre_hz, semitones, seconds=1):
    hertz = centre_hz * 2 ** (np.linspace(-semitones, semitones, round(seconds * RATE)) / 12)
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return sum(0.2 / harmonic * np.sin(harmonic * phase) for harmonic in (1, 2, 3, 4)).astype(np.float32)


def test_there_are_two_hundred_sentences_and_phrases_of_four_to_eight_words():
    assert len(set(SENTENCES)) == 200
    assert {len(phrase.split()) for phrase in timing.phrases_from(SENTENCES)} == {4, 5, 6, 7, 8}


def test_length_pitch_and_spread_are_measured():
    clip = np.pad(glide(200, semitones=4), 4000)
    measured = judges.speech_seconds(clip), judges.median_pitch(clip), judges.pitch_spread(clip)
    assert measured == pytest.approx((1, 12, 4), abs=0.25)
    assert math.isnan(judges.median_pitch(clip[:0]))


def test_pairing_finds_a_small_steady_difference_and_a_direction_needs_the_whole_interval():
    baseline = np.arange(30.0)
    steady = difference("", baseline + 0.1, baseline, readings.UP)
    assert (steady.change.low, steady.change.high, steady.met) == (pytest.approx(0.1), pytest.approx(0.1), True)
    noisy = difference("", baseline + 0.1 + np.resize([1, -1], 30), baseline, readings.UP)
    assert (noisy.change.value, noisy.met) == (pytest.approx(0.1), False)
    assert noisy.change.high - noisy.change.low == pytest.approx(2 * 1.96 / 30**0.5, rel=0.15)
    assert not difference("", [math.nan], [1], readings.UP).met
    assert not difference("", [2], [1], readings.UP).met
    assert ratio("", [1, 2, 90], [3, 5, 6], Target("<=", 0.5)).change.value == 0.4


def test_word_error_is_pooled_over_words():
    def reading(*heard):
        said = "one two three four five six seven eight", "nine ten"
        return readings.Reading([0.0], [readings.Passage(*pair) for pair in zip(said, heard, strict=True)])

    whole = "One, two, 3, 4, 5, 6, 7, 8."
    errors, _ = readings.gate(reading(whole, "nine"), reading(whole, "nine ten"), rate=float)
    assert (errors.value, errors.baseline, errors.met) == (10, 0, False)


def test_a_voice_that_follows_only_pace_misses_the_other_controls():
    voice = ToneVoice()

    def read(name, controls=readings.NEUTRAL):
        return readings.read(name, voice, SENTENCES[:2], lambda _: "", controls)

    rows = {row.figure: row.met for row in readings.controlled(read("neutral"), read) if "error" not in row.figure}
    assert [figure for figure, met in rows.items() if met] == ["pace 0.8: speech, s", "pace 1.25: speech, s"]
    assert len(rows) == 6
    assert [words for _, words, _ in voice.phrases[:3]] == ["Sure,", "I", "can help you find a quieter route to work."]


@pytest.mark.parametrize(("options", "cause"), [({"parts": ["taste"]}, "no part 'taste'"), ({"limit": 0}, "--limit")])
def test_a_mistake_is_named(options, cause):
    with pytest.raises(MindpaceError, match=cause):
        bench_voice("piper", **options)


@pytest.mark.models
def test_dnsmos_falls_with_noise(say):
    clip, rate = say("The ferry leaves the harbour at half past six.", RATE), judges.Dnsmos(threads=2)
    noise = np.random.default_rng(0).normal(0, 0.05, len(clip)).astype(np.float32)
    assert rate(clip) > 2.8 > 2.5 > rate(clip + noise)


@pytest.mark.models
def test_a_short_run_reports_the_chosen_parts(tmp_path, capsys):
    bench_voice("piper:john", parts=["gate", "timing"], limit=2, json_path=tmp_path / "voice.json")
    report = json.loads((tmp_path / "voice.json").read_text())
    errors, sound = report["gate"]
    assert max(errors["value"], errors["baseline"]) < 30
    assert min(sound["value"], sound["baseline"]) > 2.5
    assert (len(report["timing"]), "controls" in report) == (2, False)
    assert "umbrella" in report["heard"]["voice"][0]["heard"]
    assert "DNSMOS overall" in capsys.readouterr().out
