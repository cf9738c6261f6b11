"""A codec on torch tensors, over any back end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from mindpace.codec.graphs import GraphedStep, Step
from mindpace.codec.interface import Codes, Dimensions, Floats, Layout, State
from mindpace.codec.kernels.reference import FULL_SCALE, Reference
from mindpace.codec.network import Decoder
from mindpace.errors import MindpaceError

WARM_FRAMES = 16  # Serving records the graphs for calls up to this long at start-up.


def open_codec(name: str, backend: str, exact: bool, threads: int) -> "Codec":
    if backend == "cpu":
        return OnnxBacked(name, exact, threads)
    if backend not in ("reference", "triton"):
        raise MindpaceError(f"the codec's back end is reference, cpu or triton, not {backend!r}")
    from mindpace.codec.pretrained import read, streaming_decoder

    if backend == "reference":
        return TorchBacked(name, streaming_decoder(read(name)))
    device = triton_device()
    return on_triton(name, streaming_decoder(read(name)).to(device), exact)


def triton_device() -> str:
    if not find_spec("triton"):
        raise MindpaceError("the codec's triton back end needs the triton package: install mindpace[gpu]")
    from triton import knobs

    if not (torch.cuda.is_available() or knobs.runtime.interpret):
        raise MindpaceError("the codec's triton back end needs a CUDA GPU, or TRITON_INTERPRET=1 to simulate one")
    return "cpu" if knobs.runtime.interpret else "cuda"


def on_triton(name: str, decoder: Decoder, exact: bool) -> "TorchBacked":
    """Takes over the decoder: unless `exact`, it becomes fp16. The kernels' sums stay in fp32."""
    from mindpace.codec.kernels.fused import Fused

    return TorchBacked(name, decoder if exact else decoder.halve(), Fused, graphs=decoder.chain_of.is_cuda)


class Codec(Dimensions, ABC):
    """Holds weights only. Use it from one thread at a time. Input may be on any device; results are on `device`."""

    def __init__(self, name: str, layout: Layout, device: torch.device) -> None:
        super().__init__(layout)
        self.name, self.device = name, device

    @abstractmethod
    def init_state(self, batch: int = 1) -> State: ...

    @abstractmethod
    def _step(self, codes: Tensor, state: State, active: Tensor, pcm: bool) -> Tensor: ...

    @abstractmethod
    def _quantise(self, latents: Tensor, codebooks: int) -> Tensor: ...

    def decode(
        self, codes: Tensor, state: State, active: Tensor | Sequence[bool] | None = None, *, pcm: bool = False
    ) -> tuple[Tensor, State]:
        """Codes [batch, codebooks, frames] -> audio [batch, 1, frames * frame_samples], float32 or with `pcm` int16.

        The state is updated in place. Slots that `active` marks False stay as they are, and give silence.
        """
        self.layout.check_codes((codes.float() if codes.is_floating_point() else codes).numpy(force=True), state)
        batch, _, frames = codes.shape
        if active is None:
            active = torch.ones(batch, dtype=torch.bool, device=self.device)
        active = torch.as_tensor(active, device=self.device).contiguous()
        if active.shape != (batch,) or active.dtype != torch.bool:
            raise MindpaceError(f"`active` must be one True or False for each of the {batch} slots")
        codes = codes.to(self.device, torch.int64)
        pieces = [
            self._step(codes[:, :, piece].contiguous(), state, active, pcm) for piece in self.layout.pieces(frames)
        ]
        if not pieces:
            return codes.new_zeros(batch, 1, 0, dtype=torch.int16 if pcm else torch.float32), state
        return (pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=1))[:, None], state

    def quantise(self, latents: Tensor, codebooks: int | None = None) -> Tensor:
        """Latents [batch, frames, latent_width] -> codes [batch, codebooks, frames]. All codebooks by default."""
        latents = latents.detach().float()
        self.layout.check_latents(latents.numpy(force=True))
        return self._quantise(latents.to(self.device), self.layout.chosen_codebooks(codebooks))

    def latents(self, audio: Tensor) -> Tensor:
        """Whole clips [batch, samples] -> latents [batch, frames, latent_width], by transformers' encoder."""
        from mindpace.codec.pretrained import latents

        if audio.ndim != 2 or not audio.numel() or not audio.is_floating_point() or not audio.isfinite().all():
            raise MindpaceError(f"audio must be finite floats [batch, samples], not {audio.dtype} {tuple(audio.shape)}")
        return latents(self._published, audio.to(self.device, torch.float32))

    def encode(self, audio: Tensor, codebooks: int | None = None) -> Tensor:
        """Whole clips [batch, samples] -> codes [batch, codebooks, frames]."""
        return self.quantise(self.latents(audio), codebooks)

    @cached_property
    def _published(self) -> object:
        from mindpace.codec.pretrained import read

        return read(self.name).to(self.device)


class TorchBacked(Codec):
    def __init__(self, name: str, decoder: Decoder, kernels: type[Reference] = Reference, graphs: bool = False) -> None:
        super().__init__(name, decoder.layout, decoder.chain_of.device)
        self.decoder = decoder
        step: Step = partial(decoder.step, kernels=kernels)
        self.step = GraphedStep(step) if graphs else step

    def init_state(self, batch: int = 1) -> State:
        self.layout.check_batch(batch)
        return self.decoder.init_state(batch)

    def _step(self, codes: Tensor, state: State, active: Tensor, pcm: bool) -> Tensor:
        if not isinstance(state.position, Tensor) or state.position.device != self.device:
            raise MindpaceError("this state belongs to another back end")
        if state.tails[0].dtype != self.decoder.projection.weight.dtype:
            raise MindpaceError("this state belongs to a codec of another precision")
        return self.step(codes, state, active, pcm)

    def _quantise(self, latents: Tensor, codebooks: int) -> Tensor:
        codes: Tensor = self.decoder.quantiser(latents, codebooks)
        return codes


class OnnxBacked(Codec):
    def __init__(self, name: str, exact: bool, threads: int) -> None:
        from mindpace.codec.onnx_codec import OnnxCodec, exported

        self._arrays = OnnxCodec(exported(name, exact), threads)
        super().__init__(name, self._arrays.layout, torch.device("cpu"))

    def init_state(self, batch: int = 1) -> State:
        return self._arrays.init_state(batch)

    def _step(self, codes: Tensor, state: State, active: Tensor, pcm: bool) -> Tensor:
        audio = self._arrays.step(codes.numpy(), state, np.flatnonzero(active.numpy()).tolist())
        return Reference.finish(torch.from_numpy(audio), active, pcm)

    def _quantise(self, latents: Tensor, codebooks: int) -> Tensor:
        return torch.from_numpy(np.stack([self._arrays.quantise(clip, codebooks) for clip in latents.numpy()]))


class OnArrays(Dimensions):
    """Any codec as an `ArrayCodec`. Audio leaves the device as PCM, which is half the bytes."""

    def __init__(self, codec: Codec) -> None:
        super().__init__(codec.layout)
        self._codec = codec
        if codec.device.type == "cuda":
            for frames in range(1, WARM_FRAMES + 1):
                self.decode(self.quantise(np.zeros((frames, self.latent_width), np.float32)), self.init_state())

    def quantise(self, latents: Floats, codebooks: int | None = None) -> Codes:
        return self._codec.quantise(torch.from_numpy(latents[None].copy()), codebooks)[0].numpy(force=True)

    def init_state(self) -> State:
        return self._codec.init_state()

    def decode(self, codes: Codes, state: State) -> tuple[Floats, State]:
        pcm, state = self._codec.decode(torch.from_numpy(codes[None].copy()), state, pcm=True)
        return pcm[0, 0].numpy(force=True) / np.float32(FULL_SCALE), state
