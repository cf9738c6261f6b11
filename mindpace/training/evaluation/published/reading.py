"""Tells which set some files hold, and checks all of their questions before any is asked."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from mindpace import atomic
from mindpace.errors import MindpaceError
from mindpace.training.evaluation.items import Item
from mindpace.training.evaluation.published.files import is_list, is_parquet, records
from mindpace.training.evaluation.published.shapes import SHAPES, Shape
from mindpace.training.rows import Faults, check_audio, locate, validated

GLANCE = 20  # Records. The first may be the faulty one.


def shape_of(file: Path) -> type[Shape] | None:
    """None for a file that is to be read as rows."""
    glance: list[dict[str, Any]] = []
    fault = MindpaceError(f"{file} holds none of the sets {', '.join(shape.name for shape in SHAPES)}")
    try:
        with Faults() as faults:
            for _, fields in islice(records(file, faults), GLANCE):
                glance.append(fields)
    except MindpaceError as error:
        fault = error  # If the file is known by its other records, it is met again when they are read.
    found = (shape for fields in glance for shape in SHAPES if shape.mark in fields and "messages" not in fields)
    shape = next(found, None)
    if shape is None and (is_parquet(file) or is_list(file)):
        raise fault
    return shape


def read_items(files: Sequence[Path], shape: type[Shape], scratch: Path, limit: int | None = None) -> list[Item]:
    """Audio that a file holds within itself is written to `scratch`. Nothing after the first `limit` is read."""
    items: list[Item] = []
    with Faults() as faults:
        for file in files:
            with faults.at():
                part = shape.part(file)
                for number, fields in islice(records(file, faults), limit and limit - len(items)):
                    with faults.at(f"{file}:{number}"):
                        name = fields.get("id")
                        record = validated(shape, fields | {"id": f"{file.stem}:{number}" if name is None else name})
                        audio = _audio(fields, shape, file.parent, scratch / str(len(items)))
                        items.append(record.item(audio, part))
    if not items:
        raise MindpaceError(f"{files[0]} holds no rows")
    return items


def _audio(fields: dict[str, Any], shape: type[Shape], folder: Path, spare: Path) -> Path:
    field = shape.audio_field if shape.audio_field in fields or "audio" not in fields else "audio"
    match fields.get(field):
        case {"bytes": bytes(content)}:
            atomic.write(audio := spare, content)
        case str(name) | {"path": str(name)}:
            audio = locate(folder, Path(name))
        case _:
            raise MindpaceError(f"{field}: it holds neither audio nor the name of a file")
    try:
        check_audio(field, audio)
    except MindpaceError as error:
        raise MindpaceError(str(error).replace(str(spare), "the row's audio")) from error
    return audio
