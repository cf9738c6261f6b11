"""Graphs bind memory and callers own states: these tests hold the two together. Those on real graphs need a GPU."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

import mindpace.codec
from mindpace.benchmarks.codec import gpu
from mindpace.benchmarks.codec.trials import random_codes, snr_db
from mindpace.codec.graphs import GraphedStep
from mindpace.codec.kernels.reference import Reference
from mindpace.codec.pretrained import streaming_decoder, whole_clip
from mindpace.codec.random_weights import random_model
from mindpace.codec.tensor_codec import TorchBacked, on_triton
from tests.codec.tiny import streamed, tiny_encodec, tiny_mimi

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def rehearsed(run):
    """Like a graph, this runs once beforehand and then only ever on the same tensors."""
    run()
    return run


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_gpu)])
def test_callers_take_turns_on_the_same_graphs(real):
    model = tiny_mimi()
    decoder = streaming_decoder(model)
    if real:
        codec = on_triton("", decoder.cuda(), exact=True)
    else:
        codec = TorchBacked("", decoder)
        codec.step = GraphedStep(partial(decoder.step, kernels=Reference), rehearsed)
    codes = {caller: random_codes(codec.layout, 1, 9, seed) for seed, caller in enumerate("ab")}
    states = {caller: codec.init_state() for caller in "ab"}
    whole = {caller: whole_clip(model, codes[caller]) for caller in "ab"}

    def go_on(caller, state, frames):
        done = int(state.position)
        audio, _ = codec.decode(codes[caller][:, :, done : done + frames], state)
        torch.testing.assert_close(
            audio.cpu(), whole[caller][:, :, 12 * done : 12 * (done + frames)], atol=1e-5, rtol=0
        )

    for caller, frames in [("a", 1), ("a", 2), ("b", 1), ("a", 1), ("b", 5)]:
        go_on(caller, states[caller], frames)
    go_on("b", copy.deepcopy(states["b"]), 2)  # A fork, which is dropped while it holds the graphs' memory.
    states["a"].reset(0)
    go_on("a", states["a"], 2)
    go_on("b", states["b"], 3)
    assert [int(state.position) for state in states.values()] == [2, 9]


def test_the_gpu_benchmark_compares_the_same_audio(device):
    trials = gpu.measure(tiny_encodec(), steps=1, device=device, batches=[2], fill=1)
    assert [(trial.group, len(trial.times_ms)) for trial in trials] == [("Batch 2", 1)] * 5 + [("Served", 1)] * 4
    trials = trials[:5]
    assert {trial.name for trial in trials if 30 < trial.snr_db < 90} == {"reference, fp16, graph", "triton, fp16"}
    assert min(trial.snr_db for trial in trials) > 30


@needs_gpu
@pytest.mark.parametrize("kind", ["mimi", "encodec"])
@pytest.mark.parametrize("exact", [True, False])
def test_full_size_graphs_equal_transformers_beyond_the_window(kind, exact):
    model = random_model(kind)
    codec = on_triton("", streaming_decoder(model).cuda(), exact)
    codes = random_codes(codec.layout, 3, 140)
    audio, whole = streamed(codec, codes, [7, *[1] * 100, 33]), whole_clip(model, codes)
    assert snr_db(audio, whole) > 50
    assert not exact or (audio - whole).abs().max() < 1e-4


@needs_gpu
def test_a_server_takes_turns_between_two_replies(tmp_path):
    pytest.importorskip("mindpace.models")
    model = random_model("mimi")
    model.save_pretrained(tmp_path)
    codec = mindpace.codec.load_for_arrays(str(tmp_path), "cuda")
    latents = np.random.default_rng(0).standard_normal((2, 32, codec.latent_width), np.float32)
    codes = np.stack([codec.quantise(each) for each in latents])
    assert (codes == streaming_decoder(model).quantiser(torch.from_numpy(latents)).numpy()).mean() > 0.99
    states = [codec.init_state() for _ in codes]
    with ThreadPoolExecutor(1) as engine:  # Not the thread that recorded the graphs.
        pieces = [
            np.stack([audio for audio, _ in engine.map(codec.decode, piece, states)])
            for piece in np.split(codes, [1, 4, 14], axis=2)
        ]
    assert snr_db(torch.from_numpy(np.hstack(pieces)), whole_clip(model, torch.from_numpy(codes))[:, 0]) > 50
