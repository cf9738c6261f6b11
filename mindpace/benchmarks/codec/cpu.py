"""The CPU's trials: our decoders, transformers, moshi, and the floor that memory sets."""

import math
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from mindpace.benchmarks.codec.trials import FILL_FRAMES, Trial, as_served, random_codes, take_turns, timed
from mindpace.codec.export import export
from mindpace.codec.interface import Layout
from mindpace.codec.onnx_codec import OnnxCodec
from mindpace.codec.pretrained import Published, streaming_decoder, whole_clip
from mindpace.codec.tensor_codec import TorchBacked
from mindpace.errors import MindpaceError

FRAME = "One frame"
SWEEP_BYTES = 2**28  # Far more than a processor's caches hold.


def measure(model: Published, threads: int, steps: int, moshi_python: Path | None) -> list[Trial]:
    torch.set_num_threads(threads)
    decoder = streaming_decoder(model)
    codes = random_codes(decoder.layout, 1, FILL_FRAMES)
    frame, sweep = codes[:, :, :1], torch.ones(SWEEP_BYTES // 4)
    with ExitStack() as stack:
        trials = [Trial(FRAME, "transformers", timed(lambda: whole_clip(model, frame)), baseline=True)]
        if moshi_python:
            trials.append(Trial(FRAME, "moshi", stack.enter_context(_moshi(moshi_python, threads))))
        whole, reference = whole_clip(model, codes), TorchBacked("", decoder)
        audio, state = reference.decode(codes, reference.init_state())
        trials.append(Trial(FRAME, "reference", timed(lambda: reference.decode(frame, state))).compare(audio, whole))
        for precision in ("fp32", "int8"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            export(decoder, folder, int8=precision == "int8")
            codec = OnnxCodec(folder, threads)
            trials.append(_streamed(f"cpu, {precision}", codec, codes, whole))
            trials.append(_floor(precision, _bytes_read(folder, codec.layout), sweep))
        # A language model runs between a voice's calls, so each starts with cold caches.
        trials += as_served("int8, cold caches", codec, codes, before=sweep.numpy().max)
        take_turns(trials, steps)
    return trials


def _streamed(name: str, codec: OnnxCodec, codes: Tensor, whole: Tensor) -> Trial:
    state, frames = codec.init_state(), np.split(codes[0].numpy(), codes.shape[2], axis=1)
    audio = np.concatenate([codec.decode(frame, state)[0] for frame in frames])
    return Trial(FRAME, name, timed(lambda: codec.decode(frames[0], state))).compare(torch.from_numpy(audio), whole)


def _floor(precision: str, size: int, sweep: Tensor) -> Trial:
    """The time to read `size` bytes at the rate of a sum over memory."""
    read = timed(sweep.sum)
    return Trial(FRAME, f"floor, {precision} ({size / 1e6:.0f} MB)", lambda: read() * size / SWEEP_BYTES)


def _bytes_read(folder: Path, layout: Layout) -> int:
    """A step reads its rings and all weights but the codebooks, of which it takes a row each."""
    graph = onnx.load(folder / "decoder.onnx").graph
    tables = {node.input[0] for node in graph.node if node.op_type == "Gather"}
    weights = sum(len(weight.raw_data) for weight in graph.initializer if weight.name not in tables)
    return weights + 4 * sum(map(math.prod, layout.rings))


@contextmanager
def _moshi(python: Path, threads: int) -> Iterator[Callable[[], float]]:
    # -P keeps this folder's modules off the peer's import path.
    command = [str(python), "-P", str(Path(__file__).with_name("moshi_peer.py")), str(threads), str(FILL_FRAMES)]
    with tempfile.TemporaryFile() as errors:
        try:
            peer = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
        except OSError as error:
            raise MindpaceError(f"cannot run --moshi-python {python}: {error.strerror}") from error

        def step() -> float:
            assert peer.stdin and peer.stdout
            with suppress(BrokenPipeError, ValueError):
                peer.stdin.write(b"\n")
                return float(peer.stdout.readline())
            errors.seek(0)
            reason = errors.read().decode(errors="replace").strip().rpartition("\n")[2] or "it printed no time"
            raise MindpaceError(f"moshi failed under {python}: {reason}")

        with peer:
            step()
            yield step
