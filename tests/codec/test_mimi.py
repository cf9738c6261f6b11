"""The published Mimi, on speech that outlasts its attention window."""

import numpy as np
import pytest
import torch

import mindpace.codec
from mindpace.benchmarks.codec.trials import snr_db
from mindpace.codec.pretrained import read, streaming_decoder, whole_clip
from mindpace.codec.tensor_codec import TorchBacked
from tests.codec.tiny import streamed

pytestmark = pytest.mark.models

FRAMES = 140
CHUNKS = [1, 1, 2, 40, 79, 1, 1, 1, 1, 13]
TEXT = (
    "The night train leaves from platform nine at a quarter past eleven, and it stops twice before the border. "
    "If you would rather sleep, ask the guard to wake you in good time. Breakfast is served from six, in the last car."
)


@pytest.fixture(scope="module")
def reference():
    return mindpace.codec.load("mimi")


@pytest.fixture(scope="module")
def speech(say):
    return torch.from_numpy(np.resize(say(TEXT), (1, FRAMES * 1920)))


@pytest.fixture(scope="module")
def latents(reference, speech):
    return reference.latents(speech)


@pytest.fixture(scope="module")
def codes(reference, latents):
    return reference.quantise(latents)


@pytest.fixture(scope="module")
def whole(codes):
    return whole_clip(read("mimi"), codes)


def test_the_reference_streams_what_transformers_decodes(reference, speech, codes, whole):
    assert codes.shape == (1, 32, FRAMES)
    assert snr_db(whole[0], speech) > 3  # A perceptual codec: silence would score 0.
    assert (streamed(reference, codes, CHUNKS) - whole).abs().max() < 1e-4


def test_int8_keeps_30_db(codes, whole):
    assert snr_db(streamed(mindpace.codec.load("mimi", "cpu"), codes, CHUNKS), whole) > 30


def test_fp16_keeps_30_db(codes, whole):
    halved = TorchBacked("", streaming_decoder(read("mimi")).halve())
    assert snr_db(streamed(halved, codes[:, :, :20], 20), whole[:, :, : 20 * 1920]) > 30


def test_the_int8_quantiser_leaves_no_more_than_the_exact_one(reference, latents, codes):
    def left_over(codes):
        found = reference.decoder.quantiser.entries[torch.arange(32)[:, None], codes]
        return (torch.cat([found[0], found[1:].sum(0)], dim=1) - latents[0]).square().mean(0).reshape(2, -1).mean(1)

    rounded = mindpace.codec.load_for_arrays("mimi").quantise(latents[0].numpy())
    torch.testing.assert_close(left_over(torch.from_numpy(rounded)), left_over(codes[0]), atol=0, rtol=0.02)
