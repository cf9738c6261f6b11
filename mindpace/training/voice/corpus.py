"""Builds examples in shards, one process to a core. Finished shards are kept, so a rerun goes on where it stopped."""

import hashlib
import multiprocessing
import signal
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import track

from mindpace import models
from mindpace.articulation.timing import FRAME, RATE
from mindpace.audio import Samples
from mindpace.codec import pretrained
from mindpace.errors import MindpaceError
from mindpace.runtime.config import usable_cores
from mindpace.training.precision import autocast, quickest_dtype
from mindpace.training.voice.examples import Example, load_examples, save_examples
from mindpace.training.voice.sources import Source

VERSION = 1  # Of what a shard holds.
GROUP = 200  # Sources that are sharded together, by speaker.
FEW = 50  # So few sources are done before a worker would have started.
MOST_WORKERS = 8  # Each holds a codec and the teachers.

Job = tuple[str, Path, list[Source]]  # The codec, and a shard's file and sources.


_read_codec = cache(pretrained.read)


def checked_codec(name: str) -> str:
    """The name under which any process finds this codec, if a voice can speak through it."""
    config = _read_codec(name).config
    if config.model_type != "mimi" or (config.sampling_rate, config.frame_size) != (RATE, FRAME):
        raise MindpaceError(f"a voice needs a Mimi with frames of {FRAME} samples at {RATE} Hz, and {name!r} is none")
    return str(Path(name).resolve()) if name != "mimi" and Path(name).is_dir() else name


def build(sources: Sequence[Source], codec: str) -> dict[str, list[Example]]:
    """Each speaker's examples."""
    folder = models.CACHE / "voice-examples"
    shards: dict[Path, list[Source]] = {}
    for start in range(0, len(sources), GROUP):
        group = sources[start : start + GROUP]
        for speaker in dict.fromkeys(source.speaker for source in group):
            shard = [source for source in group if source.speaker == speaker]
            key = hashlib.sha256(repr((VERSION, codec, shard)).encode()).hexdigest()[:20]
            shards[folder / f"{key}.safetensors"] = shard
    if missing := [(codec, path, shard) for path, shard in shards.items() if not path.exists()]:
        with closing(_build_shards(missing)) as done:
            for _ in track(done, "Making examples", len(missing), console=Console(stderr=True)):
                pass
    examples: dict[str, list[Example]] = {}
    for path, shard in shards.items():
        examples.setdefault(shard[0].speaker, []).extend(load_examples(path))
    return examples


def _build_shards(jobs: list[Job]) -> Generator[None]:
    """Yields as each is done. Workers last only as long as this does."""
    if sum(len(shard) for *_, shard in jobs) < FEW:
        yield from map(_build_shard, jobs)
        return
    workers = min(len(jobs), usable_cores(), MOST_WORKERS)
    with multiprocessing.get_context("spawn").Pool(workers, _start_worker) as pool:
        yield from pool.imap_unordered(_build_shard, jobs)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer.
    torch.set_num_threads(1)


def _build_shard(job: Job) -> None:
    codec, path, sources = job
    save_examples([example for source in sources if (example := source.example(partial(_encode, codec)))], path)


def _encode(codec: str, audio: Samples) -> Samples:
    with autocast("cpu", quickest_dtype("cpu")):
        return pretrained.latents(_read_codec(codec), torch.from_numpy(audio)[None])[0].float().numpy()
