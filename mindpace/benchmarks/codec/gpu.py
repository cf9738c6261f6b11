"""The GPU's trials: the Triton step beside its PyTorch reference.

`python -m mindpace.benchmarks.codec.gpu` runs them on random weights, and needs only torch, triton and transformers.
`--compile` adds the reference under `torch.compile`, which takes minutes.
"""

import argparse
import statistics
import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from mindpace.benchmarks.codec.trials import FILL_FRAMES, Trial, as_served, random_codes, take_turns, timed
from mindpace.codec.graphs import GraphedStep
from mindpace.codec.network import Decoder
from mindpace.codec.pretrained import Published, streaming_decoder, whole_clip
from mindpace.codec.random_weights import random_model
from mindpace.codec.tensor_codec import OnArrays, TorchBacked, on_triton

BATCHES = (1, 8, 64)
EAGER = "reference, fp32, eager"


def measure(
    model: Published,
    steps: int,
    device: str = "cuda",
    batches: Sequence[int] = BATCHES,
    fill: int = FILL_FRAMES,
    compiled: bool = False,
) -> list[Trial]:
    def decoder() -> Decoder:
        return streaming_decoder(model).to(device)

    reference, halved, graphs = decoder(), decoder().halve(), device == "cuda"
    codecs = {
        EAGER: TorchBacked("", reference),
        "reference, fp32, graph": TorchBacked("", reference, graphs=graphs),
        "reference, fp16, graph": TorchBacked("", halved, graphs=graphs),
        **({"compiled, fp32, graph": _compiled(reference)} if compiled else {}),
        **({"compiled, fp16, graph": _compiled(halved)} if compiled else {}),
        "triton, fp32": on_triton("", decoder(), exact=True),
        "triton, fp16": on_triton("", decoder(), exact=False),
    }
    codes = random_codes(reference.layout, 1, fill)
    whole = whole_clip(model, codes)
    trials = [
        _trial(name, codec, codes.repeat(batch, 1, 1), whole) for batch in batches for name, codec in codecs.items()
    ]
    trials += as_served("Served", OnArrays(on_triton("", decoder(), exact=False)), codes)
    take_turns(trials, steps)
    return trials


def _compiled(decoder: Decoder) -> TorchBacked:
    codec = TorchBacked("", decoder)
    codec.step = GraphedStep(torch.compile(codec.step, dynamic=False))
    return codec


def _trial(name: str, codec: TorchBacked, codes: Tensor, whole: Tensor) -> Trial:
    """A step runs from codes on the device to audio on the device, and the host waits for it."""
    state, frames = codec.init_state(len(codes)), torch.split(codes.to(codec.device), 1, dim=2)
    audio = torch.cat([codec.decode(frame, state)[0][-1:] for frame in frames], dim=2).cpu()
    frame, active = frames[0].contiguous(), torch.ones(len(codes), dtype=torch.bool, device=codec.device)

    def step() -> None:
        codec.step(frame, state, active, False)
        torch.get_device_module(codec.device).synchronize()

    return Trial(f"Batch {len(codes)}", name, timed(step), baseline=name == EAGER).compare(audio, whole)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA GPU")
    print(torch.cuda.get_device_name())
    for row in measure(random_model("mimi"), steps=200, compiled=arguments.compile):
        low, median, high = statistics.quantiles(row.times_ms)
        snr = "" if row.snr_db is None else f"{row.snr_db:8.1f} dB"
        print(f"{row.group:10}{row.name:24}{median:8.3f} ms, quartiles {low:.3f} to {high:.3f}{snr}")
