"""Whisper on CTranslate2, on its full 30 s window: shorter ones cost accuracy and make it loop."""

from collections.abc import Generator
from pathlib import Path

from faster_whisper import WhisperModel

from mindpace.audio import Samples
from mindpace.formulation.recogniser import Transcript


class Whisper:
    quick = False

    def __init__(self, folder: Path, threads: int) -> None:
        self._model = WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=threads)

    def transcribe(self, audio: Samples, draft: Transcript) -> Generator[None, None, Transcript]:
        yield
        segments, _ = self._model.transcribe(audio, language="en", beam_size=1, temperature=0, without_timestamps=True)
        return Transcript("".join(segment.text for segment in segments).strip())
