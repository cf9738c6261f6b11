"""Gives a fake the microphone and the room of its real counterpart, so that neither gives it away."""

from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from mindpace.audio import Samples
from mindpace.audio.levels import levels_above_rumble
from mindpace.core.clock import RATE
from mindpace.training.listening.scenes import filtered, tinted

WIDTH = 128  # Samples in a spectrum. It is too coarse to hold a voice's harmonics.
HERTZ = np.fft.rfftfreq(WIDTH, 1 / RATE).tolist()
FRAME = RATE // 50
QUIET = 10  # The percentile of the frames that count as the room.
MOST_BOOST = 1000  # In power. A band that the generator leaves empty would hold only its rounding errors.
DECIBELS_OVER_NOISE = (22, 36)

Spectrum = NDArray[np.float64]


def like(fake: Samples, real: Samples) -> Samples:
    """With the real one's long-term spectrum, and so its level and bandwidth."""
    wanted, found = _spectra(real).mean(axis=1), _spectra(fake).mean(axis=1)
    gains = np.minimum(wanted / found, MOST_BOOST * wanted.sum() / found.sum())
    return filtered(fake, HERTZ, (10 * np.log10(gains)).tolist())


def room(audio: Samples) -> Spectrum:
    """The power of what is heard between its words."""
    spectra = _spectra(audio)
    levels = np.convolve(spectra.sum(axis=0), np.ones(8), "same")
    return np.asarray(spectra[:, levels <= np.percentile(levels, QUIET)].mean(axis=1))


def with_noise(audio: Samples, power: Spectrum, random: Random) -> Samples:
    white = np.random.default_rng(random.getrandbits(32)).standard_normal(len(audio), np.float32)
    gains = 10 * np.log10(np.maximum(power, 1e-20) * RATE / 2)
    return audio + filtered(white, HERTZ, gains.tolist())


def through_line(audio: Samples, seed: int) -> Samples:
    """A random response and hiss. Both clips of a pair get the same."""
    random = Random(seed)
    audio = tinted(audio, random.uniform(-1.5, 1.5), random)
    white = np.random.default_rng(seed).standard_normal(len(audio), np.float32)
    noise = tinted(white, random.uniform(-4, 0), random)
    level = audio.std() * 10 ** (-random.uniform(*DECIBELS_OVER_NOISE) / 20)
    return np.asarray(audio + noise * level / noise.std(), np.float32)


def nuisances(audio: Samples) -> list[float]:
    """What should say nothing of a voice: length, loudness, noise, silence at each end and in all, and bandwidth."""
    levels = levels_above_rumble(audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME), RATE)
    loud, spectrum = levels >= levels.max() - 25, _spectra(audio).mean(axis=1)
    silence = [float(loud.argmax()), float(loud[::-1].argmax()), 1 - float(loud.mean())]
    treble = [float(np.log(spectrum[np.array(HERTZ) > edge].sum() / spectrum.sum())) for edge in (4000, 7000)]
    return [len(audio) / RATE, float(np.log(audio.std() + 1e-9)), float(np.percentile(levels, 3)), *silence, *treble]


def _spectra(audio: Samples) -> Spectrum:
    """[frequencies, times], as power in each hertz."""
    return np.asarray(signal.spectrogram(audio, RATE, "hann", WIDTH, WIDTH // 2, detrend=False)[2], np.float64) + 1e-20
