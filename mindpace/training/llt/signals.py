"""What signal processing can say about any sound: measurements, a timeline, and a picture."""

import io

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import signal

from mindpace.audio import Samples
from mindpace.audio.levels import (
    ABOVE_NOISE_DB,
    CLOSURE_FRAMES,
    DIGITAL_SILENCE_DB,
    FRAME_SECONDS,
    SUSTAINED_FRAMES,
    voiced_span,
)
from mindpace.audio.pitch import STEP_SECONDS, track_pitch
from mindpace.core.clock import RATE

WINDOW = 512
RANGE_DB = 35  # What is further below the loudest moment counts as a pause.
SHOWN_DB = 80
FEWEST_VOICED = 3  # Steps.
MOST_STRETCHES = 40


def measurements(audio: Samples, words: str) -> str:
    lines = [f"It lasts {len(audio) / RATE:.1f} s."]
    levels = _levels(audio)
    if levels.max() < DIGITAL_SILENCE_DB:
        return f"{lines[0]} It is silent."
    quiet, loud = np.percentile(levels, [5, 95])
    lines.append(f"Its loud moments are at {loud:.0f} dBFS, and its quiet ones {loud - quiet:.0f} dB below them.")
    hertz, power = signal.welch(_padded(audio), RATE, nperseg=WINDOW)
    power = power.astype(np.float64) + 1e-20
    low, middle, high = hertz[np.searchsorted(power.cumsum(), power.sum() * np.array([0.05, 0.5, 0.95]))]
    flatness = np.exp(np.log(power).mean()) / power.mean()
    lines.append(f"Nine tenths of its energy lie from {low:.0f} to {high:.0f} Hz, and half below {middle:.0f} Hz.")
    lines.append(f"Its spectral flatness is {flatness:.2f}, where a pure tone has 0 and white noise 1.")
    pitch = track_pitch(_padded(audio), RATE)
    if len(voiced := pitch[np.isfinite(pitch)]) >= FEWEST_VOICED:
        low, middle, high = np.percentile(voiced, [10, 50, 90])
        share = len(voiced) / len(pitch)
        lines.append(f"It has a pitch {share:.0%} of the time: about {middle:.0f} Hz, from {low:.0f} to {high:.0f}.")
    if words and (span := voiced_span(audio, RATE)):
        lines.append(f"The speech runs at {len(words.split()) * RATE / (span[1] - span[0]):.1f} words a second.")
    return "\n".join(lines)


def timeline(audio: Samples) -> str:
    """Each stretch of sound between pauses, with its level and pitch."""
    levels = _levels(audio)
    if levels.max() < DIGITAL_SILENCE_DB:
        return ""
    threshold = max(np.percentile(levels, 5) + ABOVE_NOISE_DB, levels.max() - RANGE_DB)
    sounding = np.flatnonzero(levels >= threshold)
    if not len(sounding):
        return "The level is steady throughout."
    runs = np.split(sounding, np.flatnonzero(np.diff(sounding) > CLOSURE_FRAMES) + 1)
    runs = [run for run in runs if len(run) >= SUSTAINED_FRAMES] or runs
    pitch, lines = track_pitch(_padded(audio), RATE), []
    for run in runs[:MOST_STRETCHES]:
        start, end = run[0] * FRAME_SECONDS, (run[-1] + 1) * FRAME_SECONDS
        within = pitch[round(start / STEP_SECONDS) : round(end / STEP_SECONDS)]
        voiced = within[np.isfinite(within)]
        height = f"pitch about {np.median(voiced):.0f} Hz" if len(voiced) >= FEWEST_VOICED else "no pitch"
        lines.append(f"{start:.2f} to {end:.2f} s: sound up to {levels[run].max():.0f} dBFS, {height}")
    return "\n".join(lines + [f"There are {len(runs)} such stretches in all."] * (len(runs) > MOST_STRETCHES))


def spectrogram(audio: Samples) -> bytes:
    """A PNG file. Its grid and ticks let a vision model read numbers off it."""
    hertz, times, power = signal.spectrogram(_padded(audio), RATE, "hann", WINDOW, WINDOW * 3 // 4, scaling="spectrum")
    decibels = 10 * np.log10(power + 1e-12)
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="Time (s)", ylabel="Frequency (Hz)")
    extent = (0, times[-1] + times[0], 0, hertz[-1])
    image = axes.imshow(decibels, "magma", aspect="auto", origin="lower", extent=extent, vmin=decibels.max() - SHOWN_DB)
    axes.locator_params(nbins=16)
    axes.grid(color="white", alpha=0.4, linewidth=0.5)
    figure.colorbar(image, label="Level (dBFS)")
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def _padded(audio: Samples) -> Samples:
    return np.pad(audio, (0, max(0, 2 * WINDOW - len(audio))))


def _levels(audio: Samples) -> NDArray[np.float64]:
    width, audio = round(FRAME_SECONDS * RATE), _padded(audio)
    frames = audio[: len(audio) // width * width].reshape(-1, width)
    return np.asarray(10 * np.log10(frames.var(axis=1, dtype=np.float64) + 1e-12))
