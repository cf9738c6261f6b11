"""The seam for speech recognisers, and the choice between them."""

import json
import re
import shutil
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from mindpace import models
from mindpace.audio import Samples
from mindpace.errors import MindpaceError


@dataclass(frozen=True)
class Transcript:
    text: str = ""
    tokens: tuple[int, ...] = ()
    last_word: float = 1.0
    """The last word's probability. It is low when a recogniser makes up an ending for speech that broke off."""


class Recogniser(Protocol):
    quick: bool
    """Whether a pass is cheap enough to run several times a second, on the chance that the turn is over."""

    def transcribe(self, audio: Samples, draft: Transcript) -> Generator[None, None, Transcript]:
        """Transcribe up to 30 s of 16 kHz audio, yielding wherever more urgent work may cut in.

        `draft` is an earlier transcript of the start of the same audio. It may save time, and nothing else.
        """


def tidy(text: str) -> str:
    """Without the quotation marks that recognisers learn from audiobooks, and closed like a written message."""
    text = re.sub(r"""["“”]'?|'?["“”]|(?<=[.,?!])'""", "", text).strip().rstrip(",;:-— ")
    if not re.search(r"\w", text):
        return ""
    return text if text.endswith((".", "?", "!")) else f"{text}."


def load_recogniser(name: str, threads: int) -> Recogniser:
    """A Moonshine model in ONNX form, or a Whisper model in transformers form."""
    folder = models.prepared(name, "recogniser-1", partial(_prepare, name))
    if (folder / "encoder.onnx").exists():
        from mindpace.formulation.moonshine import Moonshine

        return Moonshine(folder, threads)
    from mindpace.formulation.whisper import Whisper

    return Whisper(folder, threads)


def _prepare(name: str, folder: Path) -> None:
    config = models.fetch(name, ["config.json"]) / "config.json"
    match config.is_file() and json.loads(config.read_bytes()).get("model_type"):
        case "moonshine":
            source = models.fetch(name, ["*.json", "onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"])
            models.convert(name, "mindpace.formulation.moonshine_export", source, folder)
        case "whisper":
            source = models.fetch(name, ["*.json", "model.safetensors"])
            options = ["--quantization", "int8", "--force", "--copy_files", "preprocessor_config.json"]
            converter = "ctranslate2.converters.transformers"
            models.convert(name, converter, "--model", source, "--output_dir", folder, *options)
        case _:
            raise MindpaceError(f"recogniser {name!r} is neither a Moonshine nor a Whisper model")
    shutil.copyfile(source / "tokenizer.json", folder / "tokenizer.json")
