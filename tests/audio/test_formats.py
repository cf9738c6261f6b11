import numpy as np
import pytest

from mindpace.audio.formats import Resampler, WireFormat


@pytest.mark.parametrize(("encoding", "silence", "loudest"), [("audio/pcmu", 0xFF, 0x80), ("audio/pcma", 0xD5, 0xAA)])
def test_g711_uses_the_standards_codes(encoding, silence, loudest):
    assert WireFormat(encoding, 8000).encode(np.array([0, 2], np.float32)) == bytes([silence, loudest])


@pytest.mark.parametrize(("rate", "to"), [(24_000, 16_000), (8000, 16_000), (22_050, 8000)])
def test_a_stream_is_resampled_with_almost_no_delay(rate, to):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate).astype(np.float32)

    resampler = Resampler(rate, to)
    early = np.concatenate([resampler.feed(piece) for piece in np.array_split(tone(rate), 37)])
    assert len(early) > 0.996 * to
    whole = np.concatenate([early, resampler.close()])
    np.testing.assert_allclose(whole[100 : to - 100], tone(to)[100:-100], atol=1e-3)
