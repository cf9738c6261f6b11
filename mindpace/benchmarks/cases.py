"""What the caller says: recordings, with their transcripts where known."""

from dataclasses import dataclass
from pathlib import Path

from mindpace.audio import Samples
from mindpace.audio.files import read_audio
from mindpace.audio.folders import find_recordings
from mindpace.audio.formats import WireFormat
from mindpace.audio.levels import voiced_span
from mindpace.errors import MindpaceError

RATE = WireFormat().rate


@dataclass(frozen=True)
class Case:
    """One turn's audio, at `RATE`."""

    name: str
    samples: Samples
    voiced_seconds: float  # From the clip's start to its last voiced sample.
    transcript: str | None


def load_cases(folder: Path, limit: int | None = None) -> list[Case]:
    """The audio files in a folder and below it, in order of name."""
    return [_load_case(*recording) for recording in find_recordings(folder)[:limit]]


def _load_case(name: str, path: Path, transcript: str | None) -> Case:
    samples = read_audio(path, RATE)
    span = voiced_span(samples, RATE)
    if span is None:
        raise MindpaceError(f"{path} holds no speech")
    return Case(name, samples, span[1] / RATE, transcript or None)
