"""Removes the server's own voice from the caller's audio.

Correlation with what was sent finds the echo and its delay, within a few frames of its start. A frequency-domain
Kalman filter then subtracts it, and slows its learning by itself while the caller talks. What the filter leaves is
muted unless the caller is clearly louder. Without an echo, the audio passes untouched.
"""

from collections import deque

import numpy as np
from numpy import fft
from numpy.typing import NDArray

from mindpace.audio import Samples
from mindpace.audio.formats import Resampler
from mindpace.core.clock import FRAME, RATE
from mindpace.runtime.playout import LEAD_SECONDS

LONGEST_DELAY = 50 * FRAME  # 0.8 s: the line's delay, and the client's buffers.
WINDOW = 30 * FRAME  # Correlated with what was sent.
HISTORY = LONGEST_DELAY + WINDOW
LEAD = round(LEAD_SECONDS * RATE)
JITTER = 4 * FRAME
EARLY = FRAME // 2  # The filter starts this long before the echo's peak,
PARTS = 8  # and covers this many frames of the room's response.

FOUND, LOST = 0.35, 0.27  # Correlations. Two unrelated voices reach the first only for a moment.
CERTAIN = 0.7  # Enough even for an echo that was not there a moment ago, as when headphones are pulled out.
MEMORY = 2 * RATE // FRAME
MID_BAND = np.array([1, 1, -1, -1], np.float32) / 2  # Below it, pitch passes for an echo; above is hiss.
SURE_FRAMES = 20
ONSET_FRAMES = 12
SILENT = 10 ** (-65 / 10)
MARGIN = 8  # The caller must have this many times the power that the filter usually leaves,
LEAST_LEAK = 0.15  # which is never taken for less than this share of the echo.
CALLER_FRAMES = 8  # Nothing is muted for this long after the caller was heard.


class EchoCanceller:
    def __init__(self) -> None:
        self._sent = np.zeros(HISTORY, np.float32)  # The past, then what is still to be played.
        self._heard = np.zeros(WINDOW, np.float32)
        self._powers: deque[float] = deque(maxlen=MEMORY)
        self._played_powers = deque([0.0] * (MEMORY + LONGEST_DELAY // FRAME), maxlen=MEMORY + LONGEST_DELAY // FRAME)
        self._resamplers: dict[int, Resampler] = {}
        self._silent_for = HISTORY
        self._path: _Path | None = None
        self._delay = self._found_frames = self._caller_frames = 0
        self._listened = False
        self._backlog = 0

    @property
    def sure(self) -> bool:
        """False while what is taken for an echo may still prove to be the caller."""
        return self._found_frames >= SURE_FRAMES

    def play(self, samples: Samples, rate: int) -> None:
        """Audio that was sent. It is taken to play after what was sent before, and no earlier than now."""
        if rate not in self._resamplers:
            self._resamplers[rate] = Resampler(rate, RATE)
        self._sent = np.concatenate([self._sent, self._resamplers[rate].feed(samples)])[-4 * HISTORY :]
        if self._listened:
            self._listened = False
            self._skip_gap()

    def _skip_gap(self) -> None:
        """The microphone is the clock that drains what was sent. Late audio catches up at once; lost audio never."""
        before, self._backlog = self._backlog, len(self._sent) - HISTORY
        if min(before, self._backlog) > LEAD + JITTER and self._backlog > before - JITTER:
            self._sent, self._backlog = self._sent[-(HISTORY + LEAD) :], LEAD

    def clean(self, frame: Samples) -> Samples | None:
        """The next frame without its echo, or None if it holds nothing else."""
        self._listened = True
        self._silent_for = 0 if len(self._sent) > HISTORY else self._silent_for + FRAME
        self._sent = np.concatenate([self._sent[FRAME:], np.zeros(max(0, HISTORY + FRAME - len(self._sent)), "f4")])
        self._heard = np.concatenate([self._heard[FRAME:], frame])
        self._powers.append(_power(frame))
        self._played_powers.append(_power(self._sent[HISTORY - FRAME : HISTORY]))
        if self._silent_for > LONGEST_DELAY:
            return frame
        noise = max(3 * min(self._powers), SILENT)
        if self._powers[-1] > noise and not (self.sure and self._explains(frame)):
            self._search(noise)
        if self._path is None:
            return frame
        rest, only_echo = self._path.cancel(self._reference(), frame, noise)
        self._caller_frames = max(0, min(self._caller_frames + (-1 if only_echo else 2), CALLER_FRAMES))
        return rest if self._caller_frames else None

    def _explains(self, frame: Samples) -> bool:
        return self._path is not None and _power(frame - self._path.echo(self._reference())) < _power(frame) / 4

    def _reference(self) -> NDArray[np.complex64]:
        """The spectra of what may be echoing now: of each two neighbouring frames, the newest first."""
        end = HISTORY - max(0, self._delay - EARLY)
        frames = self._sent[end - (PARTS + 1) * FRAME : end].reshape(-1, FRAME)[::-1]
        return np.asarray(fft.rfft(np.hstack([frames[1:], frames[:-1]])), np.complex64)

    def _search(self, noise: float) -> None:
        # The room's noise would outweigh an echo's first moments, so quiet frames are left out.
        frames = self._heard.reshape(-1, FRAME)
        loud = np.where(np.square(frames).mean(axis=1, keepdims=True) > noise, frames, 0).ravel()
        heard, sent = (np.convolve(samples, MID_BAND, "valid") for samples in (loud, self._sent[:HISTORY]))
        products = fft.irfft(fft.rfft(sent, HISTORY) * fft.rfft(heard, HISTORY).conj())[: LONGEST_DELAY + 1]
        total = np.cumulative_sum(np.square(sent, dtype=np.float64), include_initial=True)
        energies = total[len(heard) :] - total[: -len(heard)] + WINDOW * SILENT / 10
        correlations = np.abs(products) / np.sqrt(energies * (heard @ heard + 1e-9))
        best = int(correlations.argmax())
        if correlations[best] >= FOUND:
            delay, gain = LONGEST_DELAY - best, float(products[best] / energies[best])
            if self._path is None and correlations[best] < CERTAIN and self._was_absent(delay, gain):
                return
            moved = correlations[LONGEST_DELAY - self._delay] < 0.7 * correlations[best]
            if self._path is None or (moved and not self.sure and not -EARLY < delay - self._delay < FRAME):
                self._path = _Path(gain, min(delay, EARLY), unexplained=float(correlations[best]) ** -2)
                self._delay, self._found_frames = delay, 0
            elif moved and self.sure:  # Each reply starts playing a little earlier or later, but the room stays.
                self._delay = delay
            self._found_frames += 1
        elif correlations[best] < LOST and not self.sure:
            self._path, self._found_frames = None, 0

    def _was_absent(self, delay: int, gain: float) -> bool:
        """Whether such an echo would have been heard before now. If so, it is a caller whose voice is like ours."""
        heard = list(self._powers)[:-ONSET_FRAMES]
        played = list(self._played_powers)[: -ONSET_FRAMES - delay // FRAME]
        return bool(heard) and gain**2 * sum(played[-len(heard) :]) > MARGIN * sum(heard)


class _Path:
    """The way from the loudspeaker to the microphone, as a filter in parts of one frame."""

    def __init__(self, gain: float, peak: int, unexplained: float) -> None:
        """`unexplained` is the whole echo's power over that of its peak."""
        taps = np.zeros((PARTS, 2 * FRAME))
        taps[0, peak] = gain
        self._filter = fft.rfft(taps)
        self._doubt = np.outer(unexplained * gain**2 * 0.6 ** np.arange(PARTS), np.ones(FRAME + 1))
        self._error = np.zeros(FRAME + 1)
        self._envelope = self._left = self._removed = 0.0
        self._first_leak = unexplained / 2

    def echo(self, reference: NDArray[np.complex64]) -> Samples:
        return np.asarray(fft.irfft((self._filter * reference).sum(axis=0))[FRAME:], np.float32)

    def cancel(self, reference: NDArray[np.complex64], frame: Samples, noise: float) -> tuple[Samples, bool]:
        """The frame less its echo, and whether the rest is no more than the filter usually leaves."""
        echo = self.echo(reference)
        rest = frame - echo
        self._learn(reference, rest)
        rest = min(rest, frame, key=_power)  # A client that drops its queue plays less than it was sent.
        self._envelope = max(_power(echo), 0.75 * self._envelope)
        leak = max(self._left / self._removed, LEAST_LEAK) if self._removed else self._first_leak
        only_echo = _power(rest) < MARGIN * leak * self._envelope + noise
        if only_echo and self._envelope > noise:
            self._left = 0.97 * self._left + _power(rest)
            self._removed = 0.97 * self._removed + self._envelope
        return rest, only_echo

    def _learn(self, reference: NDArray[np.complex64], rest: Samples) -> None:
        error = fft.rfft(np.concatenate([np.zeros(FRAME), rest]))
        powers = np.abs(reference) ** 2
        self._error = 0.5 * (self._error + np.abs(error) ** 2)
        gain = self._doubt / ((self._doubt * powers).sum(axis=0) + 2 * self._error + 1e-9)
        self._filter += fft.rfft(fft.irfft(gain * reference.conj() * error)[:, :FRAME], 2 * FRAME)
        self._doubt = 0.998 * (1 - 0.5 * gain * powers) * self._doubt + 0.002 * np.abs(self._filter) ** 2


def _power(samples: Samples) -> float:
    return float(samples @ samples) / len(samples)
