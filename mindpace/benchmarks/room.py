"""What the microphone picks up besides the caller: the loudspeaker, late and fainter."""

from dataclasses import dataclass

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.formats import Resampler
from mindpace.benchmarks.timeline import Timeline

REVERBERATION_SECONDS = 0.15  # Until the reflections have fallen by 60 dB.
REFLECTED_SHARE = 0.3  # Of the echo's energy.
HISS_DB = -66.0  # Without any, a canceller could work to a precision that no real line allows.


@dataclass(frozen=True)
class Echo:
    delay_ms: int
    loss_db: float
    reflections: bool = False

    def __str__(self) -> str:
        return f"{self.delay_ms} ms late, {self.loss_db:g} dB down{', with reflections' if self.reflections else ''}"

    def response(self, rate: int) -> Samples:
        """The impulse response from the direct sound on. Its energy is the loss."""
        taps = np.ones(1)
        if self.reflections:
            count = round(REVERBERATION_SECONDS * rate)
            tail = np.random.default_rng(self.delay_ms).standard_normal(count) * np.logspace(0, -3, count)
            taps = np.append(np.sqrt(1 - REFLECTED_SHARE), tail * np.sqrt(REFLECTED_SHARE) / np.linalg.norm(tail))
        return np.asarray(taps * 10 ** (-self.loss_db / 20), np.float32)


class Room:
    """Mixes the echo, if there is one, into each chunk of the microphone, and keeps the result."""

    def __init__(self, microphone_rate: int, loudspeaker_rate: int, echo: Echo | None = None) -> None:
        self._rate, self._loudspeaker_rate = microphone_rate, loudspeaker_rate
        self._chunks: list[Samples] = [np.zeros(0, np.float32)]
        self._picked_up = 0
        self._response = echo.response(microphone_rate) if echo else None
        self._resampler = Resampler(loudspeaker_rate, microphone_rate)
        self._random = np.random.default_rng(0)
        self._in_the_air: Samples = np.zeros(0, np.float32)
        self._next_arrival = echo.delay_ms * microphone_rate // 1000 if echo else 0  # An index into `_in_the_air`.

    @property
    def recording(self) -> Samples:
        return np.concatenate(self._chunks)

    def pick_up(self, voice: Samples, timeline: Timeline) -> Samples:
        """Call it once the chunk's time has passed, when it is settled what the loudspeaker played meanwhile."""
        size = len(voice)
        start, end = ((self._picked_up + offset) * self._loudspeaker_rate // self._rate for offset in (0, size))
        self._picked_up += size
        if self._response is not None:
            played = self._resampler.feed(timeline.loudspeaker(start, end, self._loudspeaker_rate))
            reflected = np.convolve(played, self._response) if len(played) else played
            reach = self._next_arrival + len(reflected)
            air = np.pad(self._in_the_air, (0, max(0, max(reach, size) - len(self._in_the_air))))
            air[self._next_arrival : reach] += reflected
            self._in_the_air, self._next_arrival = air[size:], self._next_arrival + len(played) - size
            voice = voice + air[:size] + self._random.standard_normal(size, np.float32) * 10 ** (HISS_DB / 20)
        self._chunks.append(voice)
        return voice
