"""Run by the python of an environment that has `moshi`. Arguments: threads, frames to decode first.

For each line that it reads, it decodes one streamed frame and prints the seconds. The weights are random, since
moshi keeps Mimi's in a format of its own; their values do not change the work.
"""

import importlib
import sys
import time

import torch


@torch.inference_mode()
def serve(threads: int, fill_frames: int) -> None:
    torch.set_num_threads(threads)
    mimi = importlib.import_module("moshi.models.loaders").get_mimi(None, num_codebooks=32)
    codes = torch.randint(mimi.cardinality, (1, mimi.num_codebooks, 1))
    with mimi.streaming(1):
        for _ in range(fill_frames):
            mimi.decode(codes)
        for _ in sys.stdin:
            start = time.perf_counter()
            mimi.decode(codes)
            print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]), int(sys.argv[2]))
