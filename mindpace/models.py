"""Fetches models once, and keeps the forms prepared from them."""

import hashlib
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from mindpace.errors import MindpaceError

CACHE = platformdirs.user_cache_path("mindpace")
# Small forms have a budget of their own, so that a large language model never pushes out the voice that it needs.
SMALL_FORM_BYTES = 400e6
SMALL_CACHE_BYTES, LARGE_CACHE_BYTES = 2e9, 6e9
IN_USE_SECONDS = 3600  # Whoever asked for a form this recently may not have opened all its files yet.

_MARKS = ".forms"  # An empty file for each form. Whatever has none may be the user's, even a copy of a form.
_SCRATCH = ".partial"


def fetch(name: str, patterns: list[str]) -> Path:
    """The folder that holds a model's files: `name` itself, or a download of that Hugging Face repository."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub client passes on the errors of its transports, which share no base.
        reason = str(error).strip().partition("\n")[0]
        raise MindpaceError(f"model {name!r} is not a folder and could not be downloaded: {reason}") from error


def prepared(name: str, form: str, build: Callable[[Path], None], sources: Sequence[str] = ()) -> Path:
    """The cached folder that `build` fills for this model. Once it exists, nothing touches the network.

    `form` names what is built; change it when the result changes. A folder gets its final name only when it is
    complete, so an interrupted build is redone. `sources` names the other models that it is built from.
    """
    folder = CACHE / f"{_cache_key(name, sources)}.{form}"
    try:
        if not folder.is_dir():
            CACHE.mkdir(parents=True, exist_ok=True)
            with FileLock(CACHE / "lock"):
                if not folder.is_dir():  # Another process may have built it meanwhile.
                    _build(folder, build)
                    _make_room(folder)
    except OSError as error:
        raise MindpaceError(f"cannot prepare {name!r} in {CACHE} (XDG_CACHE_HOME moves it): {error}") from error
    with suppress(OSError):  # A cache may be read-only.
        os.utime(folder)
        (CACHE / _MARKS).mkdir(exist_ok=True)
        (CACHE / _MARKS / folder.name).touch()
    return folder


def _build(folder: Path, build: Callable[[Path], None]) -> None:
    shutil.rmtree(CACHE / _SCRATCH, ignore_errors=True)
    # A fresh name, since a converter whose parent was killed may still be writing to the last one.
    partial = CACHE / _SCRATCH / secrets.token_hex(4)
    partial.mkdir(parents=True)
    build(partial)
    partial.rename(folder)


def _make_room(newest: Path) -> None:
    """Remove the forms that have gone unused the longest, such as those of a folder that was trained again."""
    marked = [newest, *(CACHE / mark.name for mark in (CACHE / _MARKS).glob("*"))]
    forms = {folder: folder.stat().st_mtime for folder in marked if folder.is_dir()}
    room = {"small": SMALL_CACHE_BYTES, "large": LARGE_CACHE_BYTES}
    for folder in sorted(forms, key=forms.__getitem__, reverse=True):
        size = sum(file.lstat().st_size for file in folder.rglob("*"))
        kind = "small" if size < SMALL_FORM_BYTES else "large"
        room[kind] -= size
        if room[kind] < 0 and folder != newest and time.time() - forms[folder] > IN_USE_SECONDS:
            # Renamed first, so that an interrupted removal leaves nothing that looks complete.
            shutil.rmtree(folder.rename(CACHE / _SCRATCH / secrets.token_hex(4)), ignore_errors=True)
            (CACHE / _MARKS / folder.name).unlink()


def convert(name: str, module: str, *arguments: str | Path) -> None:
    """Run a converter in a process of its own, so that the server never holds its libraries or its memory."""
    bar = Progress(f"Preparing {Path(name).name}", BarColumn(), TimeElapsedColumn(), console=Console(stderr=True))
    with bar:
        task = bar.add_task(name, total=None)
        result = subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True)
        if result.returncode:
            bar.remove_task(task)
            reason = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
            raise MindpaceError(f"model {name!r} could not be prepared: {reason}")
        bar.update(task, total=1, completed=1)


def _cache_key(name: str, sources: Sequence[str] = ()) -> str:
    """A local model's key covers its files' sizes and times, so that retraining in place is noticed."""
    identity = _stamp(name) or name
    identity += "".join(_stamp(source) for source in sources if source != name)
    return f"{re.sub(r'[^A-Za-z0-9.-]+', '_', name)[-60:]}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def _stamp(name: str) -> str:
    """Empty for a model on the hub."""
    folder = Path(name)
    if not folder.is_dir():
        return ""
    files = sorted(file for file in [*folder.glob("*"), *folder.glob("onnx/*")] if file.is_file())
    return repr([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
