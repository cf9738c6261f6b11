"""Each operation in plain PyTorch: the kernels' oracle and baseline, and the source of the ONNX graph.

Signals are [batch, steps, channels], so that every layer is a matrix product. Weights are [outputs, inputs].
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mindpace.codec.interface import State

FULL_SCALE = 32768


class Timing(NamedTuple):
    """Where a pass's steps stand in their streams."""

    cos: Tensor  # [batch, 1, steps, head width]
    sin: Tensor  # The same, with its first half negated.
    mask: Tensor  # [batch, 1, steps, capacity + steps]: 0 for the keys that a step sees, and else -inf.


class Reference:
    @staticmethod
    def embed(codes: Tensor, entries: Tensor, chain_of: Tensor, projection: Tensor) -> Tensor:
        """Look up codes [batch, codebooks, frames], add them up by chain, and project the sums side by side.

        `entries` is [all codebooks, size, width], and `chain_of` [all codebooks] gives each one's chain.
        """
        _, size, width = map(int, entries.shape)
        levels = torch.arange(codes.shape[1], device=codes.device)
        found = functional.embedding(codes.transpose(1, 2) + levels * size, entries.reshape(-1, width))
        chains = torch.arange(projection.shape[1] // width, device=codes.device)
        sums = (chain_of[levels] == chains[:, None]).to(found.dtype) @ found
        return functional.linear(sums.flatten(2).to(projection.dtype), projection)

    @staticmethod
    def upsample(x: Tensor, tail: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """A transposed convolution of each channel alone, and its next tail. `weight` is [2, stride, channels].

        A step's output is two strides long, and its second half is added to the next step's first.
        """
        previous = torch.cat([tail, x[:, :-1]], dim=1)
        return (x[:, :, None] * weight[0] + previous[:, :, None] * weight[1]).flatten(1, 2), x[:, -1:]

    @staticmethod
    def conv(
        x: Tensor,
        tail: Tensor,
        weight: Tensor,
        bias: Tensor,
        dilation: int,
        *,
        elu_before: bool = False,
        elu: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """A causal convolution, with ELU before or after, and its next tail. `weight` is [outputs, taps * inputs]."""
        reach = int(tail.shape[1])
        window = torch.cat([tail, x], dim=1)
        activated = functional.elu(window) if elu_before else window
        spans = [slice(start, start - reach or None) for start in range(0, reach + 1, dilation)]
        outputs, inputs = int(weight.shape[0]), int(tail.shape[2])
        # Lining up the taps copies the signal, so do it on the narrower side of the product.
        if outputs < inputs:
            by_tap = weight.reshape(outputs, len(spans), inputs).transpose(0, 1).reshape(-1, inputs)
            products = torch.split(functional.linear(activated, by_tap), [outputs] * len(spans), dim=2)
            y = sum((product[:, span] for product, span in zip(products, spans, strict=True)), bias)
        else:
            y = functional.linear(torch.cat([activated[:, span] for span in spans], dim=2), weight, bias)
        return functional.elu(y) if elu else y, window[:, -reach:]

    @classmethod
    def transposed_conv(
        cls, x: Tensor, tail: Tensor, weight: Tensor, bias: Tensor, stride: int, elu: bool
    ) -> tuple[Tensor, Tensor]:
        """A transposed convolution two strides long, then ELU if asked. `weight` is [stride * outputs, 2 * inputs].

        Each stride of output is the overlap of two steps. That is a convolution with two taps, whose sum does the
        overlap-add and whose output, channels last, is already in order.
        """
        y, tail = cls.conv(x, tail, weight, bias, dilation=1, elu=elu)
        return y.reshape(x.shape[0], -1, int(bias.shape[0]) // stride), tail

    @staticmethod
    def linear(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        *,
        norm_eps: float | None = None,
        residual: Tensor | None = None,
        elu: bool = False,
        gelu: bool = False,
    ) -> Tensor:
        """A matrix product. Layer norm (without its weights) may come before; a residual, then ELU or GELU, after."""
        if norm_eps is not None:
            x = functional.layer_norm(x, [int(weight.shape[1])], eps=norm_eps)
        y = functional.linear(x, weight, bias)
        y = y if residual is None else y + residual
        y = functional.elu(y) if elu else y
        return functional.gelu(y) if gelu else y

    @staticmethod
    def timing(
        position: Tensor, frames: int, stride: int, capacity: int, window: int, rates: Tensor, dtype: torch.dtype
    ) -> Timing:
        """Rotary angles and the sliding window, for `stride` steps a frame. `rates` is [head width / 2]."""
        first = position[:, None] * stride
        steps = first + torch.arange(frames * stride, device=position.device)
        angles = steps[:, None, :, None].float() * rates
        cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
        in_ring = first - 1 - (first - 1 + capacity - torch.arange(capacity, device=position.device)) % capacity
        keys = torch.cat([in_ring, steps], dim=1)[:, None, None, :]
        age = steps[:, None, :, None] - keys
        mask = torch.where((keys >= 0) & (age >= 0) & (age < window), 0.0, -torch.inf)
        return Timing(torch.cat([cos, cos], dim=3), torch.cat([-sin, sin], dim=3), mask.to(dtype))

    @staticmethod
    def attend(qkv: Tensor, keys: Tensor, values: Tensor, timing: Timing) -> tuple[Tensor, Tensor, Tensor]:
        """Rotate, then attend to the rings and to this pass. Also gives the rings' new entries.

        `qkv` is [batch, steps, 3 * heads * head width], with the queries already scaled. The rings are only read,
        since joining them to the new entries would copy megabytes.
        """
        heads, width = int(keys.shape[1]), int(keys.shape[3])
        batch, _, steps, _ = timing.cos.shape  # Taken from here, all layers share them in a traced graph.
        by_head = qkv.reshape(batch, steps, 3 * heads, width).transpose(1, 2)
        turning, value = torch.split(by_head, [2 * heads, heads], dim=1)
        swapped = torch.cat(torch.split(turning, [width // 2] * 2, dim=3)[::-1], dim=3)
        query, key = torch.split(turning * timing.cos + swapped * timing.sin, [heads] * 2, dim=1)
        scores = torch.cat([query @ keys.transpose(2, 3), query @ key.transpose(2, 3)], dim=3)
        shares = (scores + timing.mask).softmax(3)
        mixed = shares[..., :-steps] @ values + shares[..., -steps:] @ value
        return mixed.transpose(1, 2).reshape(batch, steps, heads * width), key, value

    @staticmethod
    def keep(state: State, tails: list[Tensor], entries: list[Tensor], frames: int, active: Tensor) -> None:
        """Write what a pass left into the state, for the active slots only."""
        if entries:
            steps, capacity = entries[0].shape[2], state.rings[0].shape[2]
            places = state.position[:, None] * (steps // frames) + torch.arange(steps, device=active.device)
            places = (places % capacity)[:, None, :, None].expand_as(entries[0])
            for ring, new in zip(state.rings, entries, strict=True):
                ring.scatter_(2, places, torch.where(active[:, None, None, None], new, ring.gather(2, places)))
        for tail, new in zip(state.tails, tails, strict=True):
            torch.where(active[:, None, None], new, tail, out=tail)
        state.position.add_(active, alpha=frames)

    @staticmethod
    def finish(audio: Tensor, active: Tensor, pcm: bool) -> Tensor:
        """Audio [batch, samples] with the paused slots silent, and as 16-bit PCM if asked."""
        audio = audio.float() * active[:, None]
        return (audio * FULL_SCALE).round().clamp(-FULL_SCALE, FULL_SCALE - 1).to(torch.int16) if pcm else audio
