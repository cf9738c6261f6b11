"""What the voice learns from: one sentence's phonemes, prosody and codec latents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from mindpace import atomic
from mindpace.articulation.timing import FRAME, POINT, RATE
from mindpace.audio import Samples
from mindpace.audio.levels import first_audible
from mindpace.audio.pitch import STEP_SECONDS, track_phase, track_pitch
from mindpace.errors import MindpaceError

LEAD = round(0.008 * RATE)  # Kept before the first audible sample, so that the very first frame is heard.
TAIL = round(0.08 * RATE)  # Kept after the last, at least.
SILENCE_DB = -70.0
STRAY_OCTAVES = 0.85  # Further than this from a sentence's median pitch is the tracker's mistake.


@dataclass(frozen=True)
class Example:
    phonemes: NDArray[np.int32]  # [phonemes], as code points
    durations: Samples  # [phonemes], in samples; they fill the frames exactly
    energy: Samples  # [phonemes], in dB
    pitch: Samples  # [points], as log2 of Hz, carried across unvoiced sounds
    phase: Samples  # [points], of the fundamental
    latents: NDArray[np.float16]  # [frames, width]
    variation: Samples  # The pace and the shift in semitones by which it departs from the speaker's own voice.


def analyse(
    audio: Samples,
    phonemes: Sequence[str],
    starts: NDArray[np.float64],
    encode: Callable[[Samples], Samples],
    variation: tuple[float, float] = (1.0, 0.0),
) -> Example | None:
    """`starts` has the sample at which each phoneme starts. None if the audio holds no voiced sound."""
    first, after = first_audible(audio, RATE), first_audible(audio[::-1], RATE)
    if first is None or after is None:
        return None
    cut = max(0, first - LEAD)
    length = -(-(len(audio) - after + TAIL - cut) // FRAME) * FRAME
    audio = np.pad(audio, (0, FRAME + TAIL))[cut : cut + length]
    bounds = np.concatenate([[0], np.clip(starts[1:] - cut, 0, length), [length]])

    octaves = np.log2(track_pitch(audio, RATE))
    voiced = np.flatnonzero(np.isfinite(octaves))
    if len(voiced) < 3:
        return None
    voiced = voiced[np.abs(octaves[voiced] - np.median(octaves[voiced])) < STRAY_OCTAVES]
    times = np.arange(length // POINT) * POINT / RATE
    pitch = np.interp(times, voiced * STEP_SECONDS, median_filter(octaves[voiced], 3, mode="nearest"))
    power = [np.square(audio[start:end]).sum() / max(1, end - start) for start, end in pairwise(bounds.astype(int))]
    return Example(
        phonemes=np.array([ord(phoneme) for phoneme in phonemes], np.int32),
        durations=np.diff(bounds).astype(np.float32),
        energy=10 * np.log10(np.array(power, np.float32) + np.float32(10 ** (SILENCE_DB / 10))),
        pitch=pitch.astype(np.float32),
        phase=track_phase(audio, RATE, 2**pitch, times),
        latents=encode(audio).astype(np.float16),
        variation=np.array(variation, np.float32),
    )


def save_examples(examples: Sequence[Example], path: Path) -> None:
    tensors = {f"{number}.{name}": array for number, each in enumerate(examples) for name, array in vars(each).items()}
    atomic.write(path, safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in tensors.items()}))


def load_examples(path: Path) -> list[Example]:
    names = [field.name for field in fields(Example)]
    try:
        tensors = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise MindpaceError(f"{path} is damaged; delete it, and it will be made again") from error
    return [Example(*(tensors[f"{number}.{name}"] for name in names)) for number in range(len(tensors) // len(names))]
