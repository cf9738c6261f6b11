import json

import numpy as np
import pytest
from typer.testing import CliRunner

from mindpace.audio.files import write_audio
from mindpace.cli import app
from mindpace.core.steps import finish
from mindpace.runtime import detect_files
from mindpace.runtime.examination import FAKE, NO_SIGN, NO_SPEECH, UNKNOWN, Window, examine, summed_up
from mindpace.runtime.vad import Silero
from tests.formulation import scripted_detector as scripted
from tests.formulation.scripted_detector import scripted_detector
from tests.scripted import Loudness, tones

SPEECH = tones("hello where is the station " * 3, 16_000)


@pytest.mark.parametrize(
    ("output", "labels_fake", "verdict"),
    [
        (scripted.FAKE, True, FAKE),
        (scripted.REAL, False, NO_SIGN),
        (scripted.REAL, True, UNKNOWN),
        ("Fake, surely.", True, UNKNOWN),
        (scripted.FAKE.replace("flat", "flat" * 30), True, UNKNOWN),
    ],
)
def test_a_verdict_needs_a_whole_output_that_the_score_bears_out(output, labels_fake, verdict):
    detector = scripted_detector(output, labels_fake=labels_fake)
    report = finish(examine(detector, Loudness(), SPEECH))
    assert (report.verdict, report.cues) == (verdict, ("low_style_variation",) * (verdict == FAKE))
    assert (report.score > 0.5) == labels_fake
    assert detector.model.open_caches == 0


def test_a_long_recording_goes_window_by_window_at_any_level():
    audio = np.concatenate([SPEECH, np.zeros_like(SPEECH), SPEECH / 100])
    report = finish(examine(scripted_detector(), Loudness(), audio))
    found = [(window.start, window.end, window.verdict) for window in report.windows]
    assert found == [(0, 3, FAKE), (3, 6, UNKNOWN), (6, 9, FAKE)]
    assert (report.verdict, report.reasoning) == (FAKE, "It is flat.")


def test_silence_music_and_noise_never_reach_the_model():
    times = np.arange(8000) / 16_000
    notes = [np.sin(2 * np.pi * np.outer([1, 1.25, 1.5, 2], times) * root).sum(0) for root in (220, 294, 247, 330)]
    music = np.concatenate([note * np.exp(-4 * times) / 8 for note in notes * 2]).astype(np.float32)
    noise = np.random.default_rng(0).normal(0, 0.1, 48_000).astype(np.float32)
    detector, speech = scripted_detector(), Silero()
    reports = [finish(examine(detector, speech, audio)) for audio in (0 * SPEECH, SPEECH[:0], music, noise)]
    reports.append(finish(examine(detector, Loudness(), SPEECH[:12_000])))
    assert {(report.verdict, report.score, report.reasoning) for report in reports} == {(UNKNOWN, None, NO_SPEECH)}
    assert detector.model.computed == 0


@pytest.mark.parametrize(
    ("verdicts", "whole"),
    [
        ([NO_SIGN] * 9 + [FAKE], UNKNOWN),
        ([FAKE, FAKE, NO_SIGN], FAKE),
        ([NO_SIGN, NO_SIGN, UNKNOWN], NO_SIGN),
        ([NO_SIGN, UNKNOWN], UNKNOWN),
    ],
)
def test_windows_are_summed_up_with_care(verdicts, whole):
    assert summed_up([Window(verdict=each, reasoning="", start=0, end=1) for each in verdicts]).verdict == whole


@pytest.mark.parametrize(
    "windows", [[(NO_SIGN, 0.4), (NO_SIGN, 0.4), (UNKNOWN, 0.99)], [(FAKE, 0.55), (FAKE, 0.55), (NO_SIGN, 0.01)]]
)
def test_a_file_gets_no_verdict_that_its_scores_contradict(windows):
    given = [Window(verdict=verdict, score=score, reasoning="", start=0, end=1) for verdict, score in windows]
    assert summed_up(given).verdict == UNKNOWN


def test_an_unreadable_file_is_named_and_the_rest_are_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(detect_files, "load_fake_detector", lambda *_: scripted_detector())
    monkeypatch.setattr(detect_files, "Silero", Loudness)
    (tmp_path / "notes.wav").write_text("no sound")
    write_audio(tmp_path / "call\x1b.flac", tones("hello where is the station " * 5, 44_100), 44_100)
    arguments = ["detect", *(str(tmp_path / name) for name in ("notes.wav", "call\x1b.flac")), "--model", "any"]
    shown, listed = (CliRunner().invoke(app, [*arguments, *flags]) for flags in ([], ["--json"]))
    assert shown.exit_code == listed.exit_code == 1
    assert "notes.wav: it is damaged" in shown.stderr
    for part in ("call?.flac: fake, score", "2.0 to 5.0 s: fake", "unseen generators: 30%", "generators: not measured"):
        assert part in shown.stdout
    unread, scored = map(json.loads, listed.stdout.splitlines())
    assert "verdict" not in unread
    assert (scored["verdict"], len(scored["windows"]), scored["detector"]["unseen_error"]["high"]) == (FAKE, 2, 0.4)
    assert CliRunner().invoke(app, [arguments[0], *arguments[2:]]).exit_code == 0
