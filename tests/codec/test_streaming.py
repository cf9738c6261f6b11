"""What every back end promises, on tiny codecs, with transformers' whole-clip decoding as the truth."""

import copy
import functools
import subprocess
import sys

import numpy as np
import pytest
import torch

import mindpace.codec
from mindpace.benchmarks.codec.trials import random_codes, snr_db
from mindpace.codec import onnx_codec
from mindpace.codec.export import export
from mindpace.codec.pretrained import streaming_decoder, whole_clip
from mindpace.codec.tensor_codec import OnArrays
from mindpace.errors import MindpaceError
from tests.codec.tiny import arrays_of, save_tiny_mimi, streamed, tiny_encodec, tiny_mimi

MODELS = {"mimi": functools.cache(tiny_mimi), "encodec": functools.cache(tiny_encodec)}
on_every_backend = pytest.mark.parametrize("backend", ["reference", "cpu", "triton"])
on_both_codecs = pytest.mark.parametrize("kind", MODELS)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    @functools.cache
    def load(kind, backend, exact=True):
        folder = tmp_path_factory.mktemp(kind)
        MODELS[kind]().save_pretrained(folder)
        if backend == "cpu":  # Here, since the converter's own process takes seconds to start.
            export(streaming_decoder(MODELS[kind]()), folder, int8=not exact)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(onnx_codec, "exported", lambda name, exact: folder)
            return mindpace.codec.load(str(folder), backend, exact=exact)

    return load


@on_every_backend
@pytest.mark.parametrize("chunks", [[1] * 6, [2, 0, 1, 5]])
def test_mimi_equals_transformers_for_any_chunks_and_beyond_the_window(load, backend, chunks):
    codec = load("mimi", backend)
    codes = random_codes(codec.layout, 1, sum(chunks))
    torch.testing.assert_close(streamed(codec, codes, chunks), whole_clip(MODELS["mimi"](), codes), atol=1e-5, rtol=0)


@on_every_backend
@pytest.mark.parametrize("chunks", [[7, 1, 1, 4], [1], [3]])
def test_encodec_equals_transformers_if_the_first_call_holds_what_it_mirrors(load, backend, chunks):
    codec = load("encodec", backend)
    codes = random_codes(codec.layout, 2, sum(chunks))
    assert snr_db(streamed(codec, codes, chunks), whole_clip(MODELS["encodec"](), codes)) > 90


@on_both_codecs
@pytest.mark.parametrize("backend", ["cpu", "triton"])
def test_reduced_precision_keeps_30_db(load, kind, backend):
    codec = load(kind, backend, exact=False)
    codes = random_codes(codec.layout, 1, 4)
    assert 30 < snr_db(streamed(codec, codes, 4), whole_clip(MODELS[kind](), codes)) < 90


@on_every_backend
@pytest.mark.parametrize("codebooks", [1, 3])
def test_fewer_codebooks(load, backend, codebooks):
    codec = load("mimi", backend)
    codes = random_codes(codec.layout, 1, 1)[:, :codebooks]
    torch.testing.assert_close(streamed(codec, codes, 1), whole_clip(MODELS["mimi"](), codes), atol=1e-5, rtol=0)


@on_every_backend
@on_both_codecs
def test_slots_start_pause_and_reset_separately(load, kind, backend):
    codec, alone = load(kind, backend), load(kind, "reference")
    codes, state = random_codes(codec.layout, 2, 6).split(2, dim=2), codec.init_state(batch=2)
    first, _ = codec.decode(codes[0], state)
    before = arrays_of(state, 1)
    second, _ = codec.decode(codes[1], state, active=[True, False])
    assert not second[1].any()
    for kept, old in zip(arrays_of(state, 1), before, strict=True):  # A ring may have grown meanwhile.
        assert torch.equal(kept[tuple(map(slice, old.shape))], old)
    state.reset(0)
    third, _ = codec.decode(codes[2], state)

    for slot, heard, given in [(0, [first, second], [0, 1]), (0, [third], [2]), (1, [first, third], [0, 2])]:
        expected = streamed(alone, torch.cat([codes[call][slot, None] for call in given], dim=2), 2)[0]
        assert snr_db(torch.cat([audio[slot].cpu() for audio in heard], dim=1), expected) > 90


def test_in_int8_a_slot_does_not_hear_its_neighbour(load):
    codec = load("mimi", "cpu", exact=False)
    one, other = (random_codes(codec.layout, 2, 5, seed) for seed in (0, 1))
    other[0] = one[0]
    assert torch.equal(streamed(codec, one, 1)[0], streamed(codec, other, 1)[0])


@on_every_backend
def test_a_copied_state_goes_its_own_way(load, backend):
    codec = load("mimi", backend)
    codes = random_codes(codec.layout, 1, 1)
    _, state = codec.decode(codes, codec.init_state())
    fork = copy.deepcopy(state)
    audio, _ = codec.decode(codes, state)
    pcm, _ = codec.decode(codes, fork, pcm=True)
    assert pcm.dtype == torch.int16
    assert torch.equal(pcm, (audio * 32768).round().short())


@on_every_backend
@on_both_codecs
def test_encoding_equals_transformers(load, kind, backend):
    codec = load(kind, backend)
    audio = torch.randn(2, 20 * codec.frame_samples + 1, generator=torch.Generator().manual_seed(0))
    expected = MODELS[kind]().encode(audio[:, None]).audio_codes.reshape(2, 5, 21)
    assert torch.equal(codec.encode(audio).cpu(), expected)
    assert torch.equal(codec.encode(audio, codebooks=2).cpu(), expected[:, :2])
    assert codec.quantise(torch.zeros(2, 0, codec.latent_width)).shape == (2, 5, 0)


def test_a_state_of_another_precision_is_refused(load):
    codec = load("mimi", "triton", exact=False)
    with pytest.raises(MindpaceError, match="another precision"):
        codec.decode(random_codes(codec.layout, 1, 1), load("mimi", "triton").init_state())


@pytest.mark.parametrize("backend", ["cpu", "triton"])
def test_the_array_form(load, backend):
    reference, codec = load("mimi", "reference"), load("mimi", backend)
    arrays = codec._arrays if backend == "cpu" else OnArrays(codec)
    latents = np.random.default_rng(0).standard_normal((4, 20), np.float32) / 5
    codes = arrays.quantise(latents, 4)
    assert codes.tolist() == reference.quantise(torch.from_numpy(latents)[None], 4)[0].tolist()
    nothing, state = arrays.decode(codes[:, :0], arrays.init_state())
    audio, state = arrays.decode(codes, state)
    assert (nothing.shape, nothing.dtype, audio.dtype) == ((0,), np.float32, np.float32)
    np.testing.assert_allclose(audio, streamed(reference, torch.from_numpy(codes)[None], 4)[0, 0], atol=2e-5)
    with pytest.raises(MindpaceError, match="code 16 is out of range"):
        arrays.decode(codes * 0 + 16, state)


@on_every_backend
@pytest.mark.parametrize(
    "codes, active, message",
    [
        (torch.tensor([[[0, 16]]]), None, "code 16 is out of range: codes run from 0 to 15"),
        (torch.tensor([[[0] * 9 + [-1]]]), None, "code -1 is out of range"),
        (torch.tensor([[[2**32]]]), None, "out of range"),
        (torch.zeros(1, 5, 1), None, "must be integers"),
        (torch.zeros(1, 5, 1).bfloat16(), None, "must be integers"),
        (torch.zeros(5, 1).long(), None, r"\[batch, codebooks, frames\]"),
        (torch.zeros(1, 6, 1).long(), None, "1 to 5 codebooks, not 6"),
        (torch.zeros(1, 0, 1).long(), None, "1 to 5 codebooks, not 0"),
        (torch.zeros(2, 5, 1).long(), None, "2 slots do not fit a state of 1"),
        (torch.zeros(1, 5, 1).long(), [True, True], "each of the 1 slots"),
        (torch.zeros(1, 5, 1).long(), [0], "True or False"),
    ],
)
def test_bad_codes_are_refused_and_leave_the_state_alone(load, backend, codes, active, message):
    codec = load("mimi", backend)
    state = codec.init_state()
    with pytest.raises(MindpaceError, match=message):
        codec.decode(codes, state, active)
    assert not any(memory.any() for memory in arrays_of(state, 0))


@on_every_backend
def test_other_bad_input_is_refused(load, backend):
    codec, other = load("mimi", backend), load("mimi", "reference" if backend == "cpu" else "cpu")
    codes = random_codes(codec.layout, 1, 1)
    for message, call in {
        "at least one slot": lambda: codec.init_state(0),
        "no slot 1": lambda: codec.init_state().reset(1),
        "another codec": lambda: codec.decode(codes, load("encodec", backend).init_state()),
        "another back end": lambda: codec.decode(codes, other.init_state()),
        "NaN": lambda: codec.quantise(torch.full((1, 1, 20), torch.nan)),
        r"\[batch, frames, 20\]": lambda: codec.quantise(torch.zeros(1, 1, 19)),
        "not 6": lambda: codec.quantise(torch.zeros(1, 1, 20), 6),
        "audio must be": lambda: codec.encode(torch.zeros(1, 0)),
    }.items():
        with pytest.raises(MindpaceError, match=message):
            call()


def test_what_cannot_be_loaded_says_why(tmp_path):
    def folder(name, config=None, **settings):
        path = save_tiny_mimi(tmp_path / name, **settings)
        if config:
            (tmp_path / name / "config.json").write_text(config)
        return path

    deeper = tiny_mimi(num_hidden_layers=3).config.to_json_string()
    (tmp_path / "empty").mkdir()
    for message, arguments in {
        "reference, cpu or triton": ("mimi", "cuda"),
        "could not be read": (str(tmp_path / "empty"),),
        "not Mimi or EnCodec": (folder("other", '{"model_type": "llama"}'),),
        r"lacks \d+ of its weights": (folder("short", deeper),),
        "use_causal_conv = False cannot be streamed": (folder("ahead", use_causal_conv=False),),
    }.items():
        with pytest.raises(MindpaceError, match=message):
            mindpace.codec.load(*arguments)
    with pytest.raises(MindpaceError, match="cpu or cuda"):
        mindpace.codec.load_for_arrays(device="tpu")
    if not torch.cuda.is_available():
        with pytest.raises(MindpaceError, match="cannot use cuda"):
            mindpace.codec.load_for_arrays(device="cuda")


def test_serving_on_a_cpu_exports_on_first_use_and_never_imports_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    script = """
import sys, numpy as np, mindpace.codec
codec = mindpace.codec.load_for_arrays(sys.argv[1])
audio, _ = codec.decode(codec.quantise(np.ones((5, 20), np.float32)), codec.init_state())
print(audio.shape, "torch" in sys.modules or "transformers" in sys.modules)
"""
    command = [sys.executable, "-c", script, save_tiny_mimi(tmp_path / "mimi")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "(60,) False\n"
