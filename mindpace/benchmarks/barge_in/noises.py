"""Synthesised sounds that are not speech, at `RATE`. Each call with another generator gives another take."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import signal

from mindpace.audio import Samples
from mindpace.benchmarks.cases import RATE

Wave = NDArray[np.float64]

CLOSING_QUIET_SECONDS = 2.0  # Lets a server end a turn that it wrongly began, before the caller hangs up.


def _time(seconds: float) -> Wave:
    return np.arange(round(seconds * RATE)) / RATE


def _band(wave: Wave, low: float, high: float) -> Wave:
    passed = signal.sosfilt(signal.butter(2, (low, high), "bandpass", fs=RATE, output="sos"), wave)
    return np.asarray(passed / passed.std())


def _puff(random: Generator, low: float, high: float, decay: float) -> Wave:
    time = _time(5 * decay)
    return _band(random.standard_normal(len(time)), low, high) * np.exp(-time / decay) * np.minimum(time / 0.003, 1)


def _strike(random: Generator, low: float, high: float, decay: float) -> Wave:
    """Something hard that is hit: a click, and a few modes that ring on."""
    time = _time(5 * decay)
    modes = np.sin(2 * np.pi * random.uniform(low, high, (5, 1)) * time).sum(axis=0) * np.exp(-time / decay)
    return _mix([(0, modes), (0, _puff(random, 500, 8000, 0.003))])


def _mix(parts: list[tuple[float, Wave]]) -> Wave:
    mixed = np.zeros(max(round(at * RATE) + len(wave) for at, wave in parts))
    for at, wave in parts:
        mixed[round(at * RATE) :][: len(wave)] += wave
    return mixed


def _series(random: Generator, count: int, gaps: tuple[float, float], make: Callable[[], Wave]) -> Wave:
    starts = np.cumsum([0, *random.uniform(*gaps, count - 1)])
    return _mix([(start, make() * random.uniform(0.5, 1)) for start in starts])


def _cough(random: Generator) -> Wave:
    def once() -> Wave:
        # A burst of air, then a short grunt at a falling pitch as the vocal folds close.
        time = _time(random.uniform(0.07, 0.13))
        pulses = signal.sawtooth(2 * np.pi * random.uniform(140, 300) * (time - 1.5 * time**2))
        grunt = _band(pulses + 0.5 * random.standard_normal(len(time)), 350, 1400) * np.hanning(len(time))
        air = _puff(random, random.uniform(250, 500), random.uniform(1800, 4000), random.uniform(0.05, 0.09))
        return _mix([(0, air), (random.uniform(0.08, 0.14), 0.5 * grunt)])

    return _series(random, int(random.integers(1, 4)), (0.25, 0.38), once)


def _door(random: Generator) -> Wave:
    time = _time(random.uniform(0.3, 0.6))
    hinge = signal.sawtooth(2 * np.pi * random.uniform(300, 700) * (time + 0.4 * time**2))
    creak = _band(hinge, 700, 3500) * np.hanning(len(time)) * random.uniform(0, 0.6)
    slam = [_strike(random, 50, 220, 0.09), _puff(random, 100, 1500, 0.08), _strike(random, 1500, 4000, 0.01)]
    return _mix([(0, creak), *((time[-1], part) for part in slam)])


def _beeps(random: Generator) -> Wave:
    time = _time(random.uniform(0.1, 0.2))
    beep = np.sin(2 * np.pi * random.uniform(600, 2500) * time) * signal.windows.tukey(len(time), 0.1)
    return _series(random, 3, (0.22, 0.26), lambda: beep)


def _coloured(random: Generator, seconds: float, slope: float) -> Wave:
    """Noise whose power falls with this power of the frequency: 0 is white, 1 pink and 2 brown."""
    count = len(_time(seconds))
    hertz = np.maximum(np.fft.rfftfreq(count, 1 / RATE), 30)
    return np.fft.irfft(np.fft.rfft(random.standard_normal(count)) / hertz ** (slope / 2), count)


def _hum(random: Generator, seconds: float) -> Wave:
    return _band(signal.sawtooth(2 * np.pi * random.choice([50, 60, 100, 120]) * _time(seconds)), 40, 900)


def _traffic(random: Generator, seconds: float) -> Wave:
    return _coloured(random, seconds, 1.6) * (1.2 + np.sin(2 * np.pi * random.uniform(0.1, 0.4) * _time(seconds)))


EVENTS: dict[str, Callable[[Generator], Wave]] = {
    "cough": _cough,
    "knocks": lambda random: _series(random, 3, (0.14, 0.24), lambda: _strike(random, 120, 900, 0.02)),
    "door": _door,
    "clatter": lambda random: _series(random, 7, (0.03, 0.16), lambda: _strike(random, 1200, 7000, 0.05)),
    "burst": lambda random: _coloured(random, 0.3, random.uniform(0, 1)),
    "typing": lambda random: _series(random, 9, (0.07, 0.18), lambda: _puff(random, 1000, 6000, 0.006)),
    "beeps": _beeps,
}
BACKGROUNDS: dict[str, Callable[[Generator, float], Wave]] = {
    "silence": lambda random, seconds: 0 * _time(seconds),
    "pink noise": lambda random, seconds: _coloured(random, seconds, 1),
    "hum": _hum,
    "hiss": lambda random, seconds: _coloured(random, seconds, 0),
    "traffic": _traffic,
}


def event(name: str, random: Generator) -> Samples:
    """A short sound that peaks between -14 and -2 dBFS."""
    wave = EVENTS[name](random)
    return np.asarray(wave * random.uniform(0.2, 0.8) / np.abs(wave).max(), np.float32)


def ambience(background: str, events: list[str], seconds: float, random: Generator) -> Samples:
    """A steady sound between -50 and -30 dBFS, with short ones spread over it, and quiet at the end."""
    sounding = seconds - CLOSING_QUIET_SECONDS
    steady = BACKGROUNDS[background](random, sounding)
    parts = [(0.0, steady * 10 ** (random.uniform(-50, -30) / 20) / (steady.std() or 1)), (0.0, 0 * _time(seconds))]
    for slot, name in enumerate(events):
        start = (slot + random.uniform(0.1, 0.5)) * sounding / len(events)
        parts.append((start, event(name, random).astype(np.float64)))
    return np.asarray(_mix(parts), np.float32)
