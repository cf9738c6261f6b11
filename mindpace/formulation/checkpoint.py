"""What a `--model` name stands for: a pretrained model, and what training has added to it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mindpace import checkpoints, models
from mindpace.errors import MindpaceError

KIND, VERSION = "brain", 1
BASE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_MODEL = "paced"
SHIPPED = {DEFAULT_MODEL: Path(__file__).parent / "shipped" / DEFAULT_MODEL}


class Lora(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    rank: int = Field(16, ge=1)
    alpha: int = Field(32, ge=1)
    first_layer: int = Field(0, ge=0)
    """The layers below stay as they are, and training need not go back through them."""


class EarDesign(BaseModel):
    """A model that was pretrained with ears keeps its own, and then only `by_default` counts."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    encoder: str = "openai/whisper-tiny"
    layers: int | None = Field(2, ge=1)
    """How many of the encoder's layers are run. The lower ones know how speech sounds, the upper ones what it says."""
    width: int = Field(64, ge=8, le=4096, multiple_of=4)
    by_default: bool = True
    """Whether a server listens with them unless it is told otherwise."""


class Description(BaseModel):
    """The config in a checkpoint's model.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base: str
    lora: Lora | None = None
    paced: bool = False
    """Whether it has learnt to speak from an unfinished thought."""
    ears: EarDesign | None = None


@dataclass(frozen=True)
class Checkpoint:
    description: Description
    folder: Path | None = None
    """None for a pretrained model that nothing was added to."""

    @property
    def name(self) -> str:
        return str(self.folder or self.description.base)

    def digest(self) -> str | None:
        """Of the trained weights, since a run's folder keeps its name while it trains."""
        if self.folder is None or not (file := self.folder / checkpoints.WEIGHTS).is_file():
            return None
        with file.open("rb") as weights:
            return hashlib.file_digest(weights, "sha256").hexdigest()[:16]

    def fetch_base(self) -> Path:
        base = self.description.base
        source = models.fetch(base, ["*.json", "*.jinja", "model*.safetensors"])
        if not (source / "config.json").is_file():
            raise MindpaceError(f"model {base!r} is not a transformers model: it has no config.json")
        return source

    def fetch_encoder(self) -> Path:
        assert self.description.ears
        return models.fetch(self.description.ears.encoder, ["config.json", "model*.safetensors"])


def find(name: str) -> Checkpoint:
    """`name` is a shipped model, a folder that `train` wrote, or a transformers model on the hub or in a folder."""
    folder = SHIPPED.get(name, Path(name).absolute())  # So that ./paced is never taken for the shipped one.
    if not (folder / checkpoints.DESCRIPTION).exists():
        return Checkpoint(Description(base=str(folder.resolve()) if folder.is_dir() else name))
    try:
        return Checkpoint(Description.model_validate(checkpoints.read_config(folder, KIND, VERSION)), folder)
    except ValidationError as error:
        first = error.errors()[0]
        raise MindpaceError(f"{folder / checkpoints.DESCRIPTION} is damaged: {first['loc']}: {first['msg']}") from error
