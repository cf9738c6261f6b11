"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from mindpace.formulation import choices

ClientKey = Annotated[str | None, Option(help="The server's API key.")]
ConfigFile = Annotated[Path | None, Option(help="A TOML file of settings.")]
Detect = Annotated[Path | None, Option(help="Check callers' voices with what `train hir-sdd` wrote.")]
RecogniserName = Annotated[str | None, Option(help="A Moonshine or Whisper model: name or folder.")]
VoiceName = Annotated[str | None, Option(help="rvq, one of its speakers, piper, or a folder that `train voice` wrote.")]
Device = Annotated[str | None, Option(help="Where the voice runs: cpu (the default) or cuda.")]
ModelName = Annotated[str | None, Option(help="A chat model's Hugging Face name or folder, or what `train` wrote.")]
Precision = Annotated[choices.Precision | None, Option(help="Of the language model. Default on a CPU: int8.")]
Think = Annotated[
    Literal["off", "speak-first", "think-first", "full"] | None,
    Option(help="When to speak if the model thinks. Default: speak-first for a paced model, else off."),
]
Hear = Annotated[bool | None, Option(help="Give the model the sound of a turn too. It needs an audio adapter.")]
LlmUrl = Annotated[
    str | None, Option(help="An OpenAI-compatible server to write replies, such as http://host:8001/v1.")
]
LlmModel = Annotated[str | None, Option(help="The model on that server. Default: its only one.")]
LlmKey = Annotated[str | None, Option(help="That server's API key.")]
