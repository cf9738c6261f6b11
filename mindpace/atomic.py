"""Writes a file so that it is replaced whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mindpace.errors import MindpaceError

SCRATCH = ".partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file with the same suffix, which becomes `path` if the block ends well."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    scratch = target.with_name(SCRATCH + path.name)
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # A pipe or a device cannot be replaced.
            yield path
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())  # Otherwise a power cut could keep the new name and lose the content.
        scratch.replace(target)
    except OSError as error:
        raise MindpaceError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)
