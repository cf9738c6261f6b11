"""Makes a clip to order. Its answers are drawn before its words, so the words cannot give them away."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from statistics import fmean

import numpy as np
from scipy import fft

from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.training.listening.takes import Manner, Takes

# What each answer means. None stands for a clip about which the question has no clear answer.
PHONEMES_A_SECOND = {"slow": (6.3, 9.0), None: (9.0, 12.5), "fast": (12.5, 18.0)}
HERTZ = {"low": (75, 130), None: (130, 185), "high": (185, 300)}
DECIBELS_OVER_NOISE = {"noisy": (1, 16), None: (16, 32), "clean": (32, 100)}
SEMITONES_APART = 4  # Between two speakers, at least.
PEAKS = (0.04, 0.95)
# In seconds, as the server's listener leaves them.
LEAD_IN, GAP, TAIL = (0.02, 0.25), (0.08, 0.6), (0.01, 0.15)


def record(
    truth: Mapping[str, str], script: Sequence[str | None], voices: Sequence[str], takes: Takes, random: Random
) -> tuple[Samples, str, list[str]]:
    """The clip, its words and who says them. `script` has an entry for each sentence: a task to ask about, or None."""
    pace = _between(PHONEMES_A_SECOND[truth.get("pace")], random)
    voice, manner = random.choice(voices), _manner(pace, _between(HERTZ[truth.get("pitch")], random), random)
    pieces, words, speakers = [_silence(LEAD_IN, random)], [], [voice]
    for index, task in enumerate(script):
        if index and truth.get("speakers") == "two":
            voice, manner = random.choice([other for other in voices if other != voice]), _unlike(manner, random)
            speakers.append(voice)
        take = takes.draw(voice, task, pace > fmean(PHONEMES_A_SECOND[None]), random)
        said = take.remade(replace(manner, hertz=manner.hertz * random.uniform(0.93, 1.07)))
        pieces += [said * random.uniform(0.8, 1.2), _silence(GAP if index + 1 < len(script) else TAIL, random)]
        words.append(take.text)
    audio = tinted(np.concatenate(pieces), random.uniform(-2, 2), random)
    level = audio.std() * 10 ** (-_between(DECIBELS_OVER_NOISE[truth.get("noise")], random) / 20)
    audio = _band_limited(audio + level * _noise(len(audio), random), random)
    return np.asarray(audio * (_between(PEAKS, random) / np.abs(audio).max()), np.float32), " ".join(words), speakers


def _between(bounds: tuple[float, float], random: Random) -> float:
    return math.exp(random.uniform(*map(math.log, bounds)))


def _manner(pace: float, hertz: float, random: Random) -> Manner:
    return Manner(pace, hertz, formants=random.uniform(0.92, 1.08), liveliness=random.uniform(0.6, 1.1))


def _unlike(manner: Manner, random: Random) -> Manner:
    while True:
        hertz = _between((HERTZ["low"][0], HERTZ["high"][1]), random)
        if abs(12 * math.log2(hertz / manner.hertz)) >= SEMITONES_APART:
            return _manner(manner.pace, hertz, random)


def _silence(bounds: tuple[float, float], random: Random) -> Samples:
    return np.zeros(round(random.uniform(*bounds) * RATE), np.float32)


def _noise(length: int, random: Random) -> Samples:
    """From hiss to rumble, steady or swelling, at unit power."""
    generator = np.random.default_rng(random.getrandbits(32))
    swell = np.interp(np.arange(length), np.linspace(0, length, 8), generator.normal(0, random.uniform(0, 0.4), 8))
    noise = tinted(generator.standard_normal(length, np.float32), random.uniform(-6, 1), random) * np.exp(swell)
    return np.asarray(noise / noise.std(), np.float32)


def tinted(audio: Samples, slope: float, random: Random) -> Samples:
    """Through an uneven response, like a microphone's, that rises by `slope` decibels an octave."""
    hertz = 125 * 2.0 ** np.arange(7)
    return filtered(audio, hertz, [slope * octave + random.gauss(0, 2.5) for octave in range(len(hertz))])


def _band_limited(audio: Samples, random: Random) -> Samples:
    """As by a telephone line, by a resampler, or hardly at all."""
    edge = random.choice([3600, 7000, 7400, 7700, 8000])
    return filtered(audio, [edge, edge + 500], [0, -70])


def filtered(audio: Samples, hertz: Sequence[float] | Samples, decibels: Sequence[float]) -> Samples:
    size = fft.next_fast_len(len(audio), real=True)
    gains = 10 ** (np.interp(fft.rfftfreq(size, 1 / RATE), hertz, decibels) / 20)
    return np.asarray(fft.irfft(fft.rfft(audio, size) * gains, size)[: len(audio)], np.float32)
