import numpy as np
import pytest

from mindpace.audio.pitch import STEP_SECONDS, track_phase, track_pitch

RATE = 24_000
TIMES = np.arange(RATE) / RATE


def glide(low, high):
    """A second of a buzz whose pitch rises in a line; its pitch, and its fundamental's phase."""
    hertz = np.linspace(low, high, RATE)
    phase = 1 + 2 * np.pi * np.cumsum(hertz) / RATE
    return sum(0.1 * np.cos(number * phase) / number for number in range(1, 9)).astype(np.float32), hertz, phase


@pytest.mark.parametrize("low, high", [(80, 130), (180, 320)])
def test_pitch_follows_a_glide(low, high):
    audio, hertz, _ = glide(low, high)
    found = track_pitch(audio, RATE)
    expected = np.interp(np.arange(len(found)) * STEP_SECONDS, TIMES, hertz)
    np.testing.assert_allclose(found[3:-3], expected[3:-3], rtol=0.02)


def test_silence_noise_and_a_faint_hum_are_unvoiced():
    voice, noise = glide(200, 220)[0], np.random.default_rng(0).normal(0, 0.05, RATE)
    found = track_pitch(np.concatenate([voice, 0 * voice, noise, voice / 50], dtype=np.float32), RATE)
    assert np.isfinite(found[3:60]).all()
    assert np.isnan(found[66:]).all()
    assert len(track_pitch(voice[:0], RATE)) == 0


def test_phase_is_found_even_from_a_pitch_that_is_a_little_off():
    audio, hertz, phase = glide(100, 160)
    marks = slice(1200, -1200, 60)
    found = track_phase(audio, RATE, 1.02 * hertz[marks], TIMES[marks])
    assert np.abs(np.angle(np.exp(1j * (found - phase[marks])))).max() < 0.1
