"""Reads and writes audio files."""

import io
from pathlib import Path

import av
import numpy as np
import soundfile

from mindpace.audio import Samples
from mindpace.audio.formats import resample
from mindpace.errors import MindpaceError

WRITABLE_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")


def read_audio(path: Path | str, rate: int) -> Samples:
    """The first audio track of any file that FFmpeg decodes, mixed to mono at `rate`."""
    path = Path(path)
    try:
        if path.stat().st_size == 0:
            raise MindpaceError(f"cannot read {path}: the file is empty")
        # An absolute path, so that FFmpeg never takes a name with a colon for a protocol.
        with av.open(str(path.absolute())) as container:
            if not container.streams.audio:
                raise MindpaceError(f"cannot read {path}: it has no audio track")
            to_float = av.AudioResampler(format="flt")
            frames = [frame for coded in container.decode(audio=0) for frame in to_float.resample(coded)]
    except OSError as error:
        raise MindpaceError(f"cannot read {path}: {error.strerror}") from error
    except (av.FFmpegError, ValueError) as error:
        raise MindpaceError(f"cannot read {path}: it is damaged or not an audio file") from error
    if not frames:
        raise MindpaceError(f"cannot read {path}: it holds no audio")
    samples = np.concatenate([frame.to_ndarray().reshape(frame.samples, -1).mean(axis=1) for frame in frames])
    if not np.isfinite(samples).all():
        raise MindpaceError(f"cannot read {path}: some of its samples are not finite numbers")
    return np.clip(resample(samples, frames[0].sample_rate, rate), -1, 1)


def write_audio(path: Path | str, samples: Samples, rate: int) -> None:
    """Write mono audio in the format that the file's suffix names."""
    prepare_output(Path(path), WRITABLE_SUFFIXES)
    try:
        soundfile.write(path, np.clip(samples, -1, 1), rate)
    except soundfile.LibsndfileError as error:
        raise MindpaceError(f"cannot write {path}: {error.error_string}") from error


def wav_bytes(samples: Samples, rate: int) -> bytes:
    """A 16-bit WAV file, in memory."""
    file = io.BytesIO()
    soundfile.write(file, np.clip(samples, -1, 1), rate, format="WAV")
    return file.getvalue()


def prepare_output(path: Path, suffixes: tuple[str, ...] = ()) -> None:
    """Create the file's folder and prove that the file can be written, before the work that will fill it."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise MindpaceError(f"cannot write {path}: its name must end in one of {', '.join(suffixes)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise MindpaceError(f"cannot write {path}: {error.strerror} ({error.filename})") from error
