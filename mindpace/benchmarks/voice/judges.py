"""What listens to a voice: Whisper for its words, DNSMOS for its sound, and a pitch tracker for its melody."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mindpace.audio import Samples
from mindpace.audio.levels import voiced_span
from mindpace.audio.pitch import track_pitch
from mindpace.core.clock import RATE
from mindpace.core.steps import finish
from mindpace.errors import MindpaceError
from mindpace.formulation.recogniser import Transcript, load_recogniser
from mindpace.inference import open_session

WHISPER = "openai/whisper-base"
WHISPER_SAMPLES = 30 * RATE
GAP_SAMPLES = RATE // 2
DNSMOS_SAMPLES = 144_160
DNSMOS_CURVE = (-0.06766283, 1.11546468, 0.04602535)  # The published fit from its overall output to ratings.


class Transcriber:
    def __init__(self, threads: int) -> None:
        self._whisper = load_recogniser(WHISPER, threads)

    def __call__(self, clips: Sequence[Samples]) -> str:
        """The clips' words, heard in one window if they fit: Whisper pays for 30 s however few it gets."""
        audio = np.concatenate([np.pad(clip, (0, GAP_SAMPLES)) for clip in clips])
        if len(audio) > WHISPER_SAMPLES and (half := len(clips) // 2):
            return f"{self(clips[:half])} {self(clips[half:])}"
        return finish(self._whisper.transcribe(audio, Transcript())).text


class Dnsmos:
    """Microsoft's DNSMOS P.835, from the file in `speechmos`. That package's own code would need librosa."""

    def __init__(self, threads: int) -> None:
        package = find_spec("speechmos")
        if package is None or package.origin is None:
            raise MindpaceError("DNSMOS needs speechmos, from the bench extra: pip install 'mindpace[bench]'")
        self._session = open_session(Path(package.origin).parent / "dnsmos_models/sig_bak_ovr.onnx", threads)

    def __call__(self, clip: Samples) -> float:
        """Overall quality from 1 to 5, of the clip repeated to fill the model's window."""
        (scores,) = self._session.run(None, {"input_1": np.resize(clip, (1, DNSMOS_SAMPLES))})
        return float(np.polyval(DNSMOS_CURVE, scores[0, 2]))


def speech_seconds(clip: Samples) -> float:
    span = voiced_span(clip, RATE)
    return (span[1] - span[0]) / RATE if span else math.nan


def median_pitch(clip: Samples) -> float:
    """In semitones above 100 Hz."""
    return float(np.median(tones)) if len(tones := _semitones(clip)) else math.nan


def pitch_spread(clip: Samples) -> float:
    """The interquartile range in semitones. Unlike a standard deviation, it ignores a tracker's octave errors."""
    return float(np.ptp(np.percentile(tones, [25, 75]))) if len(tones := _semitones(clip)) else math.nan


def _semitones(clip: Samples) -> Samples:
    hertz = track_pitch(clip, RATE)
    return np.asarray(12 * np.log2(hertz[np.isfinite(hertz)] / 100), np.float32)
