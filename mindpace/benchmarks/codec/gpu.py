"""The GPU's trials: the Triton step beside its PyTorch reference.

`python -m mindpace.benchmarks.codec.gpu` runs them on random weights, and needs only torch, triton and transformers.
"""

import statistics
import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from mindpace.benchmarks.codec.trials import FILL_FRAMES, Trial, random_codes, take_turns, timed
from mindpace.codec.pretrained import Published, streaming_decoder, whole_clip
from mindpace.codec.random_weights import random_model
from mindpace.codec.tensor_codec import TorchBacked, on_triton

BATCHES = (1, 8, 64)
EAGER = "reference, eager"


def measure(
    model: Published, steps: int, device: str = "cuda", batches: Sequence[int] = BATCHES, fill: int = FILL_FRAMES
) -> list[Trial]:
    reference = streaming_decoder(model).to(device)
    codecs = {
        EAGER: TorchBacked("", reference),
        "reference, CUDA graph": TorchBacked("", reference, graphs=device == "cuda"),
        "triton, fp32": on_triton("", streaming_decoder(model).to(device), exact=True),
        "triton, fp16": on_triton("", streaming_decoder(model).to(device), exact=False),
    }
    codes = random_codes(reference.layout, 1, fill)
    whole = whole_clip(model, codes)
    trials = [
        _trial(name, codec, codes.repeat(batch, 1, 1), whole) for batch in batches for name, codec in codecs.items()
    ]
    take_turns(trials, steps)
    return trials


def _trial(name: str, codec: TorchBacked, codes: Tensor, whole: Tensor) -> Trial:
    """A step runs from codes on the device to PCM on the device, and the host waits for it."""
    state, frames = codec.init_state(len(codes)), torch.split(codes.to(codec.device), 1, dim=2)
    audio = torch.cat([codec.decode(frame, state)[0][-1:] for frame in frames], dim=2).cpu()
    frame, active = frames[0].contiguous(), torch.ones(len(codes), dtype=torch.bool, device=codec.device)

    def step() -> None:
        codec.step(frame, state, active, True)
        torch.get_device_module(codec.device).synchronize()

    return Trial(f"Batch {len(codes)}", name, timed(step), baseline=name == EAGER).compare(audio, whole)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA GPU")
    print(torch.cuda.get_device_name())
    for row in measure(random_model("mimi"), steps=200):
        print(f"{row.group:10}{row.name:24}{statistics.median(row.times_ms):8.3f} ms{row.snr_db:8.1f} dB")
