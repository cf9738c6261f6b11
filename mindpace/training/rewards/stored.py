"""The small JSON files that rewards are set up with."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError
from pydantic_core import from_json

from mindpace import atomic
from mindpace.audio.folders import read_text
from mindpace.errors import MindpaceError
from mindpace.training.rows import Strict

VERSION = 1
LARGEST_FILE = 2**20


class Stored(Strict):
    version: Literal[1] = 1

    @classmethod
    def read(cls, path: Path | str) -> Self:
        try:
            fields = from_json(read_small(Path(path)))
        except ValueError as error:
            raise MindpaceError(f"{path} is not JSON: {error}") from error
        if isinstance(fields, dict) and isinstance(version := fields.get("version"), int) and version > VERSION:
            raise MindpaceError(f"{path} has format {version}, and this mindpace reads {VERSION}: upgrade mindpace")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise MindpaceError(f"{path}: {f'{field!r}: ' if field else ''}{first['msg']}") from error

    def write(self, path: Path | str) -> None:
        atomic.write(Path(path), f"{json.dumps(self.model_dump(), indent=1, ensure_ascii=False)}\n".encode())


def read_small(path: Path) -> str:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise MindpaceError(f"cannot read {path}: {error.strerror}") from error
    if size > LARGEST_FILE:
        raise MindpaceError(f"{path} is larger than {LARGEST_FILE >> 20} MiB")
    return read_text(path)
