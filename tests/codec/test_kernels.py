"""Each kernel against its reference, on sizes that fill no tile."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from mindpace.codec import State
from mindpace.codec.kernels import products
from mindpace.codec.kernels.fused import Fused
from mindpace.codec.kernels.reference import Reference

SMALLEST_SHARED_MEMORY = 99 * 1024  # Per block, over all Ampere and later GPUs.
in_both_precisions = pytest.mark.parametrize("half", [False, True])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def agree(device):
    def agree(operation, *args, half=False, **kwargs):
        """With `half`, the kernel gets its floats in fp16, and the reference the same values in fp32."""
        dtype = torch.float16 if half else torch.float32

        def cast(to, tree):
            return tree_map_only(torch.Tensor, lambda each: each.to(to) if each.is_floating_point() else each, tree)

        given = cast(dtype, (args, kwargs))
        args, kwargs = cast(torch.float32, given)
        expected = getattr(Reference, operation)(*args, **kwargs)
        moved, options = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, copy=True), given)
        result = getattr(Fused, operation)(*moved, **options)
        tolerance = 1e-2 if half else 2e-5
        torch.testing.assert_close(
            cast(torch.float32, result), expected, atol=tolerance, rtol=tolerance, check_device=False
        )
        return tree_map_only(torch.Tensor, torch.Tensor.cpu, result)

    return agree


def matrix(outputs, inputs):
    return torch.randn(outputs, inputs) / inputs**0.5


@in_both_precisions
@pytest.mark.parametrize("batch, levels, frames, width", [(1, 1, 1, 5), (3, 5, 7, 20), (1, 2, 2, 300)])
def test_embed(agree, batch, levels, frames, width, half):
    codes = torch.randint(11, (batch, levels, frames))
    codes[0, 0, 0], codes[-1, -1, -1] = 0, 10
    agree("embed", codes, torch.randn(5, 11, width), torch.tensor([0, 1, 1, 1, 1]), matrix(19, 2 * width), half=half)


@in_both_precisions
@pytest.mark.parametrize("batch, steps, channels, stride", [(1, 1, 1, 2), (3, 4, 37, 3)])
def test_upsample(agree, batch, steps, channels, stride, half):
    x, tail = torch.randn(batch, steps, channels), torch.randn(batch, 1, channels)
    agree("upsample", x, tail, torch.randn(2, stride, channels), half=half)


@in_both_precisions
@pytest.mark.parametrize(
    "batch, steps, inputs, outputs, taps, dilation, elu",
    [(1, 1, 1, 1, 2, 1, True), (5, 2, 7, 17, 7, 1, False), (2, 19, 18, 1, 3, 4, True), (1, 3, 260, 16, 3, 1, True)],
)
def test_conv(agree, batch, steps, inputs, outputs, taps, dilation, elu, half):
    x, tail = torch.randn(batch, steps, inputs), torch.randn(batch, (taps - 1) * dilation, inputs)
    weight, bias = matrix(outputs, taps * inputs), torch.randn(outputs)
    agree("conv", x, tail, weight, bias, dilation, elu_before=elu, elu=batch > 1, half=half)


@pytest.mark.parametrize("steps, inputs, outputs, stride", [(1, 3, 1, 2), (9, 21, 7, 5)])
def test_transposed_conv_overlaps_and_adds(agree, steps, inputs, outputs, stride):
    x, bias = torch.randn(2, 1 + steps, inputs), torch.randn(outputs)
    weight = torch.randn(inputs, outputs, 2 * stride) / inputs**0.5
    taps = torch.cat([weight[:, :, stride:], weight[:, :, :stride]]).permute(2, 1, 0).flatten(0, 1).contiguous()
    signal, tail = x[:, 1:].contiguous(), x[:, :1].contiguous()
    y, _ = agree("transposed_conv", signal, tail, taps, bias.repeat(stride), stride, elu=False)
    expected = functional.conv_transpose1d(x.mT, weight, bias, stride).mT[:, stride:-stride]
    torch.testing.assert_close(y, expected, atol=2e-5, rtol=2e-5)


@in_both_precisions
@pytest.mark.parametrize("options", [{}, {"norm_eps": 1e-5, "gelu": True}, {"elu": True}])
@pytest.mark.parametrize("batch, steps, inputs, outputs", [(1, 1, 3, 1), (3, 7, 270, 19)])
def test_linear(agree, batch, steps, inputs, outputs, options, half):
    residual = torch.randn(batch, steps, outputs) if "elu" in options else None
    x = torch.randn(batch, steps, inputs) + 30 * ("norm_eps" in options)
    agree("linear", x, matrix(outputs, inputs), torch.randn(outputs), **options, residual=residual, half=half)


@in_both_precisions
@pytest.mark.parametrize("tile", [(16, 16, 16, 4), (32, 32, 32, 1), (64, 64, 32, 1)])
def test_any_tile_gives_the_same_product(agree, monkeypatch, tile, half):
    monkeypatch.setattr(products, "tile_for", lambda *shape: products.Tile(*tile))
    outputs = tile[1] + 1
    x, bias = torch.randn(3, 23, 48), torch.randn(outputs)
    agree("conv", x, torch.randn(3, 8, 48), matrix(outputs, 3 * 48), bias, 4, elu_before=True, half=half)
    agree("linear", x, matrix(outputs, 48), bias, norm_eps=1e-5, half=half)


@in_both_precisions
@pytest.mark.parametrize(
    "frames, stride, window, heads, width", [(1, 1, 1, 1, 2), (1, 3, 11, 2, 6), (1, 2, 250, 1, 64), (9, 2, 20, 1, 4)]
)
def test_timing_and_attention(agree, frames, stride, window, heads, width, half):
    position = torch.tensor([0, 2, 100_001])  # A new stream, a part-filled ring, and hours of audio.
    timing = agree("timing", position, frames, stride, window, window, torch.rand(width // 2), torch.float32)
    keys, values = torch.randn(2, 3, heads, window, width)
    agree("attend", torch.randn(3, frames * stride, 3 * heads * width) / 2, keys, values, timing, half=half)


@pytest.mark.parametrize("rings", [0, 3])
def test_keep(device, rings):
    def tails():
        return [torch.randn(3, 1, 1), torch.randn(3, 6, 201)]

    expected = State(torch.tensor([2, 5, 7]), tails(), list(torch.randn(rings, 3, 3, 7, 90)))
    arguments = tails(), list(torch.randn(rings, 3, 3, 4, 90)), 2, torch.tensor([True, False, True])
    fields, moved = tree_map_only(
        torch.Tensor, lambda each: each.to(device), (copy.deepcopy(vars(expected)), arguments)
    )
    Reference.keep(expected, *arguments)
    Fused.keep(State(**fields), *moved)
    assert expected.position.tolist() == [4, 5, 9]
    torch.testing.assert_close(fields, vars(expected), atol=0, rtol=0, check_device=False)


@in_both_precisions
@pytest.mark.parametrize("pcm", [False, True])
def test_finish(agree, pcm, half):
    audio = torch.randn(3, 1031) / 2
    audio[0, :8] = torch.tensor([0.5, 1.5, -0.5, -1.5, 2.4, 32768, -32768, -1e9]) / 32768
    result = agree("finish", audio, torch.tensor([True, False, True]), pcm, half=half)
    assert not result[1].any()
    assert not pcm or result[0, :8].tolist() == [0, 2, 0, -2, 2, 32767, -32768, -32768]


def test_a_whole_step_is_61_launches_that_compile_for_sm_80_and_sm_90():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.codec.compile_kernels"]
    result = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    steps = json.loads(result.stdout)["steps"]
    assert {step["architecture"] for step in steps} == {80, 90}
    for step in steps:
        assert (len(step["launches"]), step["torch_operations"]) == (61, [])
        assert all(each["built"] and each["shared_bytes"] <= SMALLEST_SHARED_MEMORY for each in step["launches"])
