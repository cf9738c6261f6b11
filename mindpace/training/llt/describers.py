"""A recording's dense description, which only the teachers read. A describer is a callable from a clip to text."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from mindpace import models
from mindpace.audio import Samples
from mindpace.core.clock import RATE
from mindpace.formulation.recogniser import Recogniser, load_recogniser
from mindpace.runtime.config import Config
from mindpace.training.llt import signals
from mindpace.training.llt.prompting import Prompts
from mindpace.training.llt.sidecar import Sidecar
from mindpace.training.rewards.content import heard_in
from mindpace.training.settings import Section
from mindpace.training.teachers import Memo, Request, Teacher, TeacherChoice

Part = Literal["semantic", "acoustic", "temporal"]


@dataclass(frozen=True)
class Clip:
    path: Path
    audio: Samples
    """At 16 kHz."""
    words: str


Describer = Callable[[Clip], str]
Describers = dict[Part, dict[str, Describer]]
"""Those of each part, by name."""


class DescriptionSettings(Section):
    parts: tuple[Part, ...] = Field(get_args(Part), min_length=1)
    recogniser: str = Field(Config.model_fields["recogniser"].default, min_length=1)
    word_timer: str = "openai/whisper-tiny"
    """A Whisper model, or nothing."""
    captioner: TeacherChoice = TeacherChoice()
    viewer: TeacherChoice = TeacherChoice()
    """Reads the spectrogram."""
    sidecar: str = ""


class Tools:
    """The describers that run here. They take turns, load their models when first needed, and see a clip once."""

    def __init__(self, settings: DescriptionSettings, memo: Memo, device: str, threads: int) -> None:
        self._settings = settings
        self._memo = memo
        self._device = device
        self._threads = threads
        self._lock = threading.Lock()

    def transcript(self, clip: Clip) -> str:
        return self._once("transcript", clip, lambda: heard_in(self._recogniser, clip.audio))

    def measurements(self, clip: Clip) -> str:
        return self._once("measurements", clip, lambda: signals.measurements(clip.audio, clip.words))

    def timeline(self, clip: Clip) -> str:
        return self._once("timeline", clip, lambda: signals.timeline(clip.audio))

    def timed_words(self, clip: Clip) -> str:
        def time() -> str:
            heard = self._timer({"raw": clip.audio, "sampling_rate": RATE}, return_timestamps="word")
            words = ((each["timestamp"][0], each["text"].strip()) for each in heard["chunks"])
            return "Words, each after its start in seconds: " + " ".join(f"({at:.2f}) {word}" for at, word in words)

        # Whisper makes words up where there are none.
        return self._once("timed words", clip, time) if clip.words and self._settings.word_timer else ""

    def spectrogram(self, clip: Clip) -> bytes:
        with self._lock:
            return signals.spectrogram(clip.audio)

    def _once(self, name: str, clip: Clip, compute: Callable[[], str]) -> str:
        def in_turn() -> str:
            with self._lock:
                return compute()

        return self._memo.recall((name, hashlib.sha256(clip.audio.tobytes()).hexdigest(), clip.words), in_turn)

    @cached_property
    def _recogniser(self) -> Recogniser:
        return load_recogniser(self._settings.recogniser, self._threads)

    @cached_property
    def _timer(self) -> Any:
        from transformers import pipeline

        folder = models.fetch(self._settings.word_timer, ["*.json", "model.safetensors"])
        return pipeline("automatic-speech-recognition", str(folder), device=self._device)


def describers(
    tools: Tools, prompts: Prompts, captioner: Teacher | None, viewer: Teacher | None, sidecar: Sidecar | None
) -> Describers:
    found: Describers = {
        "semantic": {"words": lambda clip: f"The words are: {clip.words}" if clip.words else "No words are heard."},
        "acoustic": {"measurements": tools.measurements},
        "temporal": {"timed words": tools.timed_words, "timeline": tools.timeline},
    }
    system = prompts.render("system")
    if captioner:
        listen = prompts.render("caption")
        found["semantic"]["caption"] = lambda clip: captioner.ask(Request(system, listen, audio=clip.audio))
    if viewer:
        look = prompts.render("spectrogram")
        found["acoustic"]["spectrogram"] = lambda clip: viewer.ask(Request(system, look, image=tools.spectrogram(clip)))
    if sidecar:
        found["temporal"]["sidecar"] = lambda clip: sidecar.about(clip.path)
    return found
