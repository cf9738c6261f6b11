"""Cuts the caller's audio into frames, removes the echo, and says of each whether it is voice.

The detector knows speech from other sound, but takes about 100 ms to notice that it has stopped. The level shows
that at once. So a frame is voice only if both agree.
"""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.levels import levels_above_rumble
from mindpace.core.clock import FRAME, RATE
from mindpace.core.turns import Sound
from mindpace.runtime.echo import EchoCanceller

MEMORY = 2 * RATE // FRAME  # Frames over which the levels of speech and of the room are taken.
BELOW_SPEECH_DB = 31
ABOVE_ROOM_DB = 8
SPEECH_OVER_THRESHOLD_DB = 12  # Even in a loud room, the loud parts of speech count.
FAINTEST_DB = -70
HYSTERESIS = 0.7


class Listener:
    def __init__(self, probability: Callable[[Samples], float], echo: EchoCanceller) -> None:
        self._echo = echo
        self._probability = probability
        self._rest = np.zeros(0, np.float32)
        self._half_window: Samples | None = None
        self._levels: deque[float] = deque(maxlen=MEMORY)
        self._speech = False

    def frames(self, samples: Samples, threshold: float) -> Iterator[tuple[Samples, Sound]]:
        samples = np.concatenate([self._rest, samples])
        whole = len(samples) - len(samples) % FRAME
        self._rest = samples[whole:]
        for frame in samples[:whole].reshape(-1, FRAME):
            caller = self._echo.clean(frame)
            heard = np.zeros_like(frame) if caller is None else caller
            self._detect(heard, threshold)
            if caller is None and not self._echo.sure:
                yield frame, Sound.NOISE if self._is_loud(frame) else Sound.QUIET  # It may be a first syllable.
            elif caller is not None and self._is_loud(caller):
                yield heard, Sound.VOICE if self._speech else Sound.NOISE
            else:
                yield heard, Sound.QUIET

    def _detect(self, frame: Samples, threshold: float) -> None:
        if self._half_window is None:
            self._half_window = frame
            return
        probability = self._probability(np.concatenate([self._half_window, frame]))
        self._speech = probability >= threshold * (HYSTERESIS if self._speech else 1)
        self._half_window = None

    def _is_loud(self, frame: Samples) -> bool:
        level = float(levels_above_rumble(frame[None], RATE)[0])
        self._levels.append(level)
        peak, room = max(self._levels), min(self._levels)
        above_room = (
            min(room + ABOVE_ROOM_DB, peak - SPEECH_OVER_THRESHOLD_DB) if self._speech else room + ABOVE_ROOM_DB
        )
        return level > max(peak - BELOW_SPEECH_DB, above_room, FAINTEST_DB)
