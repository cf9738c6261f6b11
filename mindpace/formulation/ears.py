"""Sound to frames, a block at a time, and which of a turn's frames the language model reads."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mindpace import models
from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.core.conversation import SILENCE, Frame
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation.checkpoint import Checkpoint
from mindpace.formulation.language_model import LanguageModel
from mindpace.inference import open_session

STEP = RATE * 2 // 25  # Samples to a frame.
BLOCK = 25 * STEP
CLOSING = 8  # The frames at the end of a block, in which the adapter sums up all that it has heard.
LONGEST = 15 * BLOCK
LONGEST_WITH_WORDS = 3 * BLOCK


class Encode(Protocol):
    def __call__(self, block: Samples, state: Any, /) -> tuple[Samples, Any]:
        """A block's vectors, [frames, width], and the state for the next block. The first has the state None."""


@dataclass(frozen=True)
class Block:
    start: int
    end: int
    read: slice
    """Those of its frames that the language model reads."""


def blocks(samples: int, *, brief: bool) -> list[Block]:
    """How a turn of this length is cut, in training and in serving.

    Whole blocks are prefilled while the caller talks, but the rest delays the reply. So of that, a `brief` hearing
    reads only the closing frames, and nothing if it is shorter than they are.
    """
    samples = min(samples, LONGEST_WITH_WORDS if brief else LONGEST)
    rest = samples % BLOCK
    whole = [Block(start, start + BLOCK, slice(None)) for start in range(0, samples - rest, BLOCK)]
    if not rest or (brief and whole and rest < CLOSING * STEP):
        return whole
    return [*whole, Block(samples - rest, samples, slice(-CLOSING if brief else None, None))]


def cut(audio: Samples, block: Block) -> Samples:
    """Filled up to a whole number of frames."""
    return np.pad(audio[block.start : block.end], (0, -block.end % STEP))


@dataclass(frozen=True)
class Ears:
    encode: Encode
    marks: tuple[Frame, Frame] | None = None
    """The tokens that stand around sound, for a model that was pretrained with ears. It reads every frame."""

    def is_brief(self, words: bool) -> bool:
        return words and not self.marks

    @property
    def stand_in(self) -> str:
        """What stands for words that are withheld. A model that was pretrained with ears would believe in silence."""
        return "" if self.marks else SILENCE

    def marked(self, frames: list[Frame], *, ended: bool = True) -> tuple[Frame, ...]:
        if not (self.marks and frames):
            return tuple(frames)
        start, end = self.marks
        return (start, *frames, end) if ended else (start, *frames)

    def frames(self, audio: Samples, *, words: bool) -> tuple[Frame, ...]:
        """For a whole turn at `RATE`. `words` says whether the model also reads its transcript."""
        return finish(Impression(self).follow(audio, words=words, ended=True))


class Impression:
    """One turn's frames so far. Each block is encoded once, and the cache knows its frames again by their identity."""

    def __init__(self, ears: Ears) -> None:
        self._ears = ears
        self._encoded: dict[int, tuple[int, list[Frame], Any]] = {}  # By start: the end, the frames and the state.

    def follow(self, audio: Samples, *, words: bool, ended: bool) -> Generator[None, None, tuple[Frame, ...]]:
        """`audio` is the turn from its start. Until it has `ended`, only whole blocks count. Yields between blocks."""
        frames: list[Frame] = []
        state = None
        for block in blocks(len(audio) if ended else len(audio) // BLOCK * BLOCK, brief=self._ears.is_brief(words)):
            known = self._encoded.get(block.start)
            if known is None or known[0] != block.end:
                if frames:
                    yield
                vectors, after = self._ears.encode(cut(audio, block), state)
                known = self._encoded[block.start] = (block.end, [*map(Frame, vectors)], after)
            _, all_frames, state = known
            frames += all_frames[block.read]
        return self._ears.marked(frames, ended=ended)


def load_ears(checkpoint: Checkpoint, language_model: LanguageModel, threads: int) -> Ears | None:
    """None if the model has none. They run where it runs: in torch, or else on ONNX Runtime."""
    if network := getattr(language_model, "network", None):
        ears: Ears | None = network.ears and network.ears.served()
        return ears
    return onnx_ears(checkpoint, threads) if checkpoint.description.ears else None


def ears_for(checkpoint: Checkpoint, language_model: LanguageModel, threads: int, hear: bool | None) -> Ears | None:
    """Those that a server uses. If `hear` is None, the checkpoint decides."""
    design = checkpoint.description.ears
    if hear is False or (hear is None and design and not design.by_default):
        return None
    ears = load_ears(checkpoint, language_model, threads)
    if hear and ears is None:
        raise MindpaceError(f"model {checkpoint.name!r} cannot hear: `mindpace train align` gives it ears")
    return ears


def onnx_ears(checkpoint: Checkpoint, threads: int) -> Ears:
    design = checkpoint.description.ears
    assert design
    folder = models.prepared(checkpoint.name, "ears-1", partial(_prepare, checkpoint), [design.encoder])
    session = open_session(folder / "ears.onnx", threads)
    blank = np.zeros(session.get_inputs()[1].shape, np.float32)

    def encode(block: Samples, state: Samples | None) -> tuple[Samples, Samples]:
        vectors, after = session.run(None, {"audio": block, "state": blank if state is None else state})
        return vectors, after

    return Ears(encode)


def _prepare(checkpoint: Checkpoint, folder: Path) -> None:
    checkpoint.fetch_encoder()  # Here, so that its progress and its errors are seen.
    models.convert(checkpoint.name, "mindpace.formulation.ears_export", checkpoint.name, folder)
