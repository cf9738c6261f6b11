"""The streaming decoder, defined once. Its layers hold weights, and leave the arithmetic to a set of kernels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mindpace.codec.interface import Layout, State
from mindpace.codec.kernels.reference import Reference, Timing
from mindpace.codec.rvq import ResidualQuantiser

STEP_SAMPLES = 30_720  # The longest pass: 16 of Mimi's frames. Longer ones gain nothing, and outgrow the caches.


class Pass:
    """One pass through the layers. They read the state in order, and append what should replace it."""

    def __init__(self, kernels: type[Reference], state: State, frames: int) -> None:
        self.kernels, self.position, self.frames = kernels, state.position, frames
        self._state = state
        self.tails: list[Tensor] = []
        self.entries: list[Tensor] = []

    def tail(self) -> Tensor:
        tail: Tensor = self._state.tails[len(self.tails)]
        return tail

    def rings(self) -> list[Tensor]:
        return self._state.rings[len(self.entries) :][:2]


class Layer(nn.Module):
    """Maps [batch, steps, channels] to the same, `stride` times as long."""

    stride = 1
    elu = False  # Whether an ELU follows. Applied here it is computed once, not for each tap and tile that reads it.
    tails: Sequence[list[int]] = ()  # The shapes of the state that it reads itself, for one slot.
    rings: Sequence[list[int]] = ()


class Affine(nn.Module):
    """A matrix [outputs, inputs] and its bias."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.contiguous())
        self.bias = nn.Buffer(weight.new_zeros(len(weight)) if bias is None else bias)


class Upsample(Layer):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.contiguous())
        _, self.stride, channels = weight.shape
        self.tails = [[1, channels]]

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        y, tail = run.kernels.upsample(x, run.tail(), self.weight)
        run.tails.append(tail)
        return y


class Conv(Layer):
    """With `reflect`, a stream starts from the mirror image of its first steps, as EnCodec's does, not from silence."""

    def __init__(self, taps: Affine, inputs: int, dilation: int, elu_before: bool, reflect: bool) -> None:
        super().__init__()
        self.taps, self.dilation, self.elu_before, self.reflect = taps, dilation, elu_before, reflect
        self.reach = (taps.weight.shape[1] // inputs - 1) * dilation
        self.tails = [[self.reach, inputs]]

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        tail = run.tail()
        if self.reflect:
            mirrored = torch.cat([x[:, 1 : self.reach + 1], torch.zeros_like(tail)], dim=1)[:, : self.reach].flip(1)
            tail = torch.where(run.position[:, None, None] == 0, mirrored, tail)
        y, tail = run.kernels.conv(
            x, tail, self.taps.weight, self.taps.bias, self.dilation, elu_before=self.elu_before, elu=self.elu
        )
        run.tails.append(tail)
        return y


class TransposedConv(Layer):
    def __init__(self, taps: Affine, stride: int) -> None:
        super().__init__()
        self.taps, self.stride = taps, stride
        self.tails = [[1, taps.weight.shape[1] // 2]]

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        y, tail = run.kernels.transposed_conv(x, run.tail(), self.taps.weight, self.taps.bias, self.stride, self.elu)
        run.tails.append(tail)
        return y


class Residual(Layer):
    def __init__(self, narrow: Conv, widen: Affine, shortcut: Affine | None) -> None:
        super().__init__()
        self.narrow, self.widen, self.shortcut = narrow, widen, shortcut
        narrow.elu = True

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        linear = run.kernels.linear
        skipped = x if self.shortcut is None else linear(x, self.shortcut.weight, self.shortcut.bias)
        return linear(self.narrow(x, run), self.widen.weight, self.widen.bias, residual=skipped, elu=self.elu)


class Recurrent(Layer):
    """EnCodec's LSTM. Every back end has its own, so it has no kernel here. It and its memory are always in fp32."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.lstm = lstm
        self.tails = [[2 * lstm.num_layers, lstm.hidden_size]]

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        y, memory = self.lstm(x.float().transpose(0, 1), run.tail().transpose(0, 1).contiguous().chunk(2))
        run.tails.append(torch.cat(memory).transpose(0, 1).contiguous())
        y = x + y.transpose(0, 1)
        return (functional.elu(y) if self.elu else y).to(x.dtype).contiguous()


class Block(nn.Module):
    """A transformer layer. Its norms' weights and its layer scales are folded into the four matrices."""

    def __init__(self, qkv: Affine, mix: Affine, expand: Affine, contract: Affine, norm_eps: float) -> None:
        super().__init__()
        self.qkv, self.mix, self.expand, self.contract, self.norm_eps = qkv, mix, expand, contract, norm_eps

    def forward(self, x: Tensor, run: Pass, timing: Timing) -> Tensor:
        linear = run.kernels.linear
        keys, values = run.rings()
        qkv = linear(x, self.qkv.weight, self.qkv.bias, norm_eps=self.norm_eps)
        attended, *entries = run.kernels.attend(qkv, keys, values, timing)
        run.entries += entries
        x = linear(attended, self.mix.weight, self.mix.bias, residual=x)
        hidden = linear(x, self.expand.weight, self.expand.bias, norm_eps=self.norm_eps, gelu=True)
        return linear(hidden, self.contract.weight, self.contract.bias, residual=x)


class Transformer(Layer):
    def __init__(self, blocks: list[Block], heads: int, rates: Tensor, window: int, frame_steps: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.rates = nn.Buffer(rates)
        self.window, self.frame_steps = window, frame_steps
        self.rings = [[heads, window, 2 * len(rates)]] * 2 * len(blocks)

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        capacity = run.rings()[0].shape[2]
        timing = run.kernels.timing(
            run.position, run.frames, self.frame_steps, capacity, self.window, self.rates, x.dtype
        )
        for block in self.blocks:
            x = block(x, run, timing)
        return x


class Decoder(nn.Module):
    def __init__(self, quantiser: ResidualQuantiser, projection: Affine, layers: list[Layer], rate: int) -> None:
        super().__init__()
        self.quantiser, self.projection, self.layers = quantiser, projection, nn.ModuleList(layers)
        self.chain_of = nn.Buffer(torch.repeat_interleave(torch.tensor(quantiser.chains)))
        codebooks, size, width = quantiser.entries.shape
        frame_samples = math.prod(layer.stride for layer in layers)
        stateful = [layer for layer in self.modules() if isinstance(layer, Layer)]
        windows = [layer.window // layer.frame_steps for layer in layers if isinstance(layer, Transformer)]
        self.layout = Layout(
            sample_rate=rate,
            frame_samples=frame_samples,
            codebooks=codebooks,
            codebook_size=size,
            latent_width=width * len(quantiser.chains),
            step_frames=max(1, min([STEP_SAMPLES // frame_samples, *windows])),
            tails=[shape for layer in stateful for shape in layer.tails],
            rings=[shape for layer in stateful for shape in layer.rings],
        )

    def halve(self) -> "Decoder":
        """Weights, signals and state become fp16. Codebooks and rotary rates stay in fp32."""
        for part in self.modules():
            if isinstance(part, Affine | Upsample):
                part.half()
        return self

    def init_state(self, batch: int) -> State:
        zeros = self.projection.weight.new_zeros
        tails = [
            zeros(batch, *shape, dtype=torch.float32 if isinstance(layer, Recurrent) else None)
            for layer in self.modules()
            if isinstance(layer, Layer)
            for shape in layer.tails
        ]
        return State(zeros(batch, dtype=torch.int64), tails, [zeros(batch, *shape) for shape in self.layout.rings])

    def forward(self, codes: Tensor, state: State, kernels: type[Reference] = Reference) -> tuple[Tensor, Pass]:
        """Codes [batch, codebooks, frames] -> audio [batch, samples], and what to keep. The state is only read."""
        run = Pass(kernels, state, codes.shape[2])
        x = kernels.embed(codes, self.quantiser.entries, self.chain_of, self.projection.weight)
        for layer in self.layers:
            x = layer(x, run)
        return x.flatten(1), run

    def step(self, codes: Tensor, state: State, active: Tensor, pcm: bool, kernels: type[Reference]) -> Tensor:
        """A whole step: decode, and advance the active slots in place."""
        audio, run = self(codes, state, kernels)
        kernels.keep(state, run.tails, run.entries, run.frames, active)
        return kernels.finish(audio, active, pcm)
