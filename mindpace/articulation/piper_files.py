"""Where Piper's voices are published. Importing this loads no model library."""

from pathlib import Path

from mindpace import models

REPOSITORY = "rhasspy/piper-voices"
TEACHER = "ljspeech"
VOICE_FILES = {
    name: f"en/en_US/{name}/medium/en_US-{name}-medium.onnx" for name in ("john", "kristin", "bryce", TEACHER, "norman")
} | {"cori": "en/en_GB/cori/high/en_GB-cori-high.onnx"}


def fetch_voice(name: str) -> Path:
    """The voice's network. Its settings lie beside it, with `.json` added to the name."""
    file = VOICE_FILES[name]
    return models.fetch(REPOSITORY, [file, f"{file}.json"]) / file
