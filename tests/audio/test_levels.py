import numpy as np
import pytest

from mindpace.audio.levels import first_audible, voiced_span

RATE = 16_000
SILENT = -200


def track(*parts):
    """Noise in parts of (seconds, level in dBFS)."""
    random = np.random.default_rng(0)
    pieces = [random.normal(0, 10 ** (level / 20), round(seconds * RATE)) for seconds, level in parts]
    return np.concatenate(pieces).astype(np.float32)


@pytest.mark.parametrize(
    ("parts", "start", "end"),
    [
        pytest.param([(0.5, SILENT), (1, -20), (0.5, SILENT)], 0.5, 1.5, id="clean"),
        pytest.param([(0.5, -42), (1, -20), (0.5, -42)], 0.5, 1.5, id="noisy room"),
        pytest.param([(1, SILENT), (0.5, -42), (1, -20), (0.5, -42)], 1.5, 2.5, id="noisy and padded"),
        pytest.param([(0.5, -80), (1, -50), (0.5, -80)], 0.5, 1.5, id="faint"),
        pytest.param([(1, -20)], 0, 1, id="tightly trimmed"),
        pytest.param([(20, -60), (0.3, -20), (20, -60)], 20, 20.3, id="one word in a long clip"),
        pytest.param([(1, -20), (0.9, -70), (0.5, -25), (1, -70)], 0, 2.4, id="pause"),
        pytest.param([(1, -20), (0.08, -70), (0.05, -48), (1, -70)], 0, 1.13, id="soft final consonant"),
        pytest.param([(1, -20), (0.4, -70), (0.3, -50), (1, -70)], 0, 1, id="breath"),
        pytest.param([(1, -20), (0.4, -70), (0.01, -10), (1, -70)], 0, 1, id="click"),
    ],
)
def test_voiced_span(parts, start, end):
    assert voiced_span(track(*parts), RATE) == (round(start * RATE), round(end * RATE))


@pytest.mark.parametrize("samples", [track((0, -20)), track((1, SILENT)), track((2, -45)), track((1, SILENT)) + 0.2])
def test_no_speech_has_no_span(samples):
    assert voiced_span(samples, RATE) is None


def test_first_audible_skips_faint_noise():
    assert first_audible(track((0.25, -60), (0.1, -20)), RATE) == pytest.approx(4_000, abs=3)
    assert first_audible(track((0.001, -10)), RATE) == 0
    assert first_audible(track((1, -52)), RATE) is None
    assert first_audible(track((0, -20)), RATE) is None


def test_rumble_is_not_speech():
    samples = track((1, -20), (1, -70))
    samples[20_000:28_000] += 0.1 * np.hanning(8_000) * np.sin(2 * np.pi * 60 * np.arange(8_000) / RATE)
    assert voiced_span(samples, RATE) == (0, RATE)
