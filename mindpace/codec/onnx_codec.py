"""A codec on ONNX Runtime and numpy, from the graphs that `export` writes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mindpace import models
from mindpace.codec.interface import Codes, Dimensions, Floats, Layout, State
from mindpace.errors import MindpaceError
from mindpace.inference import open_session


def exported(name: str, exact: bool = False) -> Path:
    """The folder of this codec's graphs, which are made on first use."""
    precision = "fp32" if exact else "int8"
    return models.prepared(
        name,
        f"codec-{precision}-5",
        lambda target: models.convert(name, "mindpace.codec.export", name, target, precision),
    )


class OnnxCodec(Dimensions):
    def __init__(self, folder: Path, threads: int) -> None:
        super().__init__(Layout(**json.loads((folder / "layout.json").read_text())))
        self._decoder = open_session(folder / "decoder.onnx", threads)
        self._quantiser = open_session(folder / "quantiser.onnx", threads)
        self._inputs = [each.name for each in self._decoder.get_inputs()]

    def quantise(self, latents: Floats, codebooks: int | None = None) -> Codes:
        self.layout.check_latents(latents[None])
        count = self.layout.chosen_codebooks(codebooks)
        if not len(latents):
            return np.zeros((count, 0), np.int64)
        codes: Codes = self._quantiser.run(None, {"latents": np.asarray(latents, np.float32)[None]})[0]
        return codes[0, :count]

    def init_state(self, batch: int = 1) -> State:
        self.layout.check_batch(batch)
        tails = [np.zeros((batch, *shape), np.float32) for shape in self.layout.tails]
        # Rings start small and grow, so that a reply's first frames do not read megabytes of nothing.
        rings = [np.zeros((batch, heads, 1, width), np.float32) for heads, _, width in self.layout.rings]
        return State(np.zeros(batch, np.int64), tails, rings)

    def decode(self, codes: Codes, state: State) -> tuple[Floats, State]:
        self.layout.check_codes(codes[None], state)
        pieces = [self.step(codes[None, :, piece], state, [0])[0] for piece in self.layout.pieces(codes.shape[1])]
        return np.concatenate([np.zeros(0, np.float32), *pieces]), state

    def step(self, codes: Codes, state: State, slots: Sequence[int]) -> Floats:
        """One pass over checked codes [batch, codebooks, frames]. Only `slots` advance."""
        if not isinstance(state.position, np.ndarray):
            raise MindpaceError("this state belongs to another back end")
        inputs = [codes.astype(np.int64), state.position, *state.tails, *state.rings]
        audio: Floats
        audio, *left = self._decoder.run(None, dict(zip(self._inputs, inputs, strict=True)))
        tails, entries = left[: len(state.tails)], left[len(state.tails) :]
        for slot in slots:
            if entries:
                self._keep_entries(state, slot, entries, codes.shape[2])
            for tail, new in zip(state.tails, tails, strict=True):
                tail[slot] = new[slot]
            state.position[slot] += codes.shape[2]
        return audio

    def _keep_entries(self, state: State, slot: int, entries: list[Floats], frames: int) -> None:
        steps, capacity, window = entries[0].shape[2], state.rings[0].shape[2], self.layout.rings[0][1]
        places = state.position[slot] * (steps // frames) + np.arange(steps)
        if capacity < window and places[-1] >= capacity:
            # No ring has wrapped yet, so its entries keep their places.
            room = min(window, 2 * (places[-1] + 1)) - capacity
            state.rings = [
                np.concatenate([ring, np.zeros_like(ring, shape=(*ring.shape[:2], room, ring.shape[3]))], 2)
                for ring in state.rings
            ]
        places %= window
        for ring, new in zip(state.rings, entries, strict=True):
            ring[slot][:, places] = new[slot]
