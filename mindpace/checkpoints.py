"""A trained model as a folder of safetensors and JSON. Training writes it, and serving reads it without torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from mindpace import atomic
from mindpace.errors import MindpaceError

WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"

Json = dict[str, Any]


def save(folder: Path, kind: str, version: int, config: Json, tensors: Mapping[str, NDArray[Any]]) -> None:
    """The description comes last, so a folder that has one also has whole weights."""
    packed = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    atomic.write(folder / WEIGHTS, safetensors.numpy.save(packed))
    atomic.write(folder / DESCRIPTION, describe(kind, version, config).encode())


def load(folder: Path, kind: str, version: int) -> tuple[Json, dict[str, NDArray[Any]]]:
    config = read_config(folder, kind, version)
    try:
        return config, safetensors.numpy.load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise MindpaceError(f"{folder / WEIGHTS} is missing or damaged: {error}") from error


def read_config(folder: Path, kind: str, version: int, name: str = DESCRIPTION) -> Json:
    try:
        return read_description((folder / name).read_bytes(), kind, version, source=folder / name)
    except OSError as error:
        raise MindpaceError(f"{folder} holds no {kind}: cannot read its {name}: {error.strerror}") from error


def describe(kind: str, version: int, config: Json) -> str:
    return json.dumps({"kind": kind, "version": version, "config": config}, indent=2) + "\n"


def read_description(text: str | bytes, kind: str, version: int, source: Path) -> Json:
    """The config in what `describe` wrote, if it is of this kind and this version of the format."""
    try:
        described = json.loads(text)
        found_kind, found_version, config = described["kind"], int(described["version"]), dict(described["config"])
    except (ValueError, KeyError, TypeError) as error:
        raise MindpaceError(f"{source} is damaged, or was not written by mindpace") from error
    if found_kind != kind:
        raise MindpaceError(f"{source} describes a {found_kind}, not a {kind}")
    if found_version != version:
        advice = "upgrade mindpace" if found_version > version else "train it again"
        raise MindpaceError(f"{source} has format {found_version}, and this mindpace reads format {version}: {advice}")
    return config
