"""The Realtime protocol's audio encodings, and streams that convert to and from them."""

import contextlib
import warnings
from dataclasses import dataclass
from typing import Literal

import av
import av.filter
import numpy as np
import soxr

from mindpace.audio import Samples

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import audioop  # From Python 3.13 on, audioop-lts provides it.

Encoding = Literal["audio/pcm", "audio/pcmu", "audio/pcma"]


@dataclass(frozen=True)
class WireFormat:
    """Mono audio as bytes: little-endian 16-bit PCM, or G.711."""

    encoding: Encoding = "audio/pcm"
    rate: int = 24_000

    @property
    def sample_bytes(self) -> int:
        return 2 if self.encoding == "audio/pcm" else 1

    def encode(self, samples: Samples) -> bytes:
        pcm = np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2").tobytes()
        if self.encoding == "audio/pcm":
            return pcm
        return bytes((audioop.lin2ulaw if self.encoding == "audio/pcmu" else audioop.lin2alaw)(pcm, 2))

    def decode(self, data: bytes) -> Samples:
        if self.encoding != "audio/pcm":
            data = (audioop.ulaw2lin if self.encoding == "audio/pcmu" else audioop.alaw2lin)(data, 2)
        return np.frombuffer(data, "<i2").astype(np.float32) / np.float32(32768)


def resample(samples: Samples, rate: int, to: int) -> Samples:
    """Convert a whole clip."""
    return samples if rate == to else np.asarray(soxr.resample(samples, rate, to), np.float32)


class Resampler:
    """Converts a stream and holds back a millisecond or two of it, where soxr would hold 20 to 100."""

    def __init__(self, rate: int, to: int) -> None:
        self._rate = rate
        self._graph = av.filter.Graph()
        self._graph.threads = 1  # Or each stream starts a pool, which lives until the garbage collector finds it.
        self._graph.link_nodes(
            self._graph.add("abuffer", sample_rate=str(rate), sample_fmt="flt", channel_layout="mono"),
            self._graph.add("aformat", sample_rates=str(to), sample_fmts="flt"),
            self._graph.add("abuffersink"),
        ).configure()

    def feed(self, samples: Samples) -> Samples:
        if not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = self._rate
        return self._convert(frame)

    def close(self) -> Samples:
        return self._convert(None)

    def _convert(self, frame: av.AudioFrame | None) -> Samples:
        self._graph.push(frame)
        pieces = []
        with contextlib.suppress(BlockingIOError, EOFError):  # How the graph says that it has no more.
            while True:
                pieces.append(self._graph.pull().to_ndarray()[0])
        return np.concatenate(pieces, dtype=np.float32) if pieces else np.zeros(0, np.float32)


class WireReader:
    """Turns a stream of bytes, cut anywhere, into samples at another rate."""

    def __init__(self, wire: WireFormat, to: int) -> None:
        self.wire = wire
        self._resampler = Resampler(wire.rate, to)
        self._half_sample = b""

    def feed(self, data: bytes) -> Samples:
        data = self._half_sample + data
        whole = len(data) - len(data) % self.wire.sample_bytes
        self._half_sample = data[whole:]
        return self._resampler.feed(self.wire.decode(data[:whole]))
