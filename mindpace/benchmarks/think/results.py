"""Results, and the folder that keeps each as it comes. Later runs add to it, so parts and modes merge."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from mindpace import atomic
from mindpace.core.thinking import Mode
from mindpace.errors import MindpaceError
from mindpace.training.evaluation.scoring import Reply, is_right
from mindpace.training.rows import Row

VERSION = 1

Part = Literal["simulated", "live"]
T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    """Only a live one has times, and only those that it reached."""

    part: Part
    mode: Mode
    case: str
    written: str
    heard: str
    expected: str
    reply: Reply
    right: bool
    cut_off: bool = False
    first_packet_ms: float | None = None
    answer_ms: float | None = None
    longest_stall_ms: float = 0.0

    @classmethod
    def of(cls, part: Part, mode: Mode, row: Row, heard: str, reply: Reply) -> "Result":
        written, right = row.messages[0].content, bool(is_right(row, reply))
        return cls(part, mode, row.id, written, heard, row.answers[0], reply, right)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def agree(self, name: str, settings: dict[str, Any], part: Part | None = None) -> None:
        """Results that were made with other settings must not be mixed with these. They may bind only one part."""
        if not any(self.path.glob(f"cases/{part or '[!.]'}*.json")):  # As after a run with a misspelt model.
            _write(self._settings_file(name), settings)
        earlier = self.kept(name, dict[str, Any], lambda: settings)
        if other := next((key for key, value in settings.items() if earlier.get(key) != value), None):
            raise MindpaceError(f"{self.path} holds results with another {other}; give a new --out")

    def kept(self, name: str, kind: type[T], make: Callable[[], T]) -> T:
        """What an earlier run stored under this name, or else what `make` gives."""
        file, adapter = self._settings_file(name), TypeAdapter(kind)
        if not file.exists():
            _write(file, adapter.dump_python(make(), mode="json"))
        return _read(file, adapter)

    def settings(self) -> dict[str, Any]:
        adapter = TypeAdapter(dict[str, Any])
        return {file.stem: _read(file, adapter) for file in sorted(self.path.glob("settings/[!.]*.json"))}

    def has(self, part: Part, mode: Mode, case: str) -> bool:
        return self._file(part, mode, case).exists()

    def add(self, result: Result) -> None:
        _write(self._file(result.part, result.mode, result.case), asdict(result))

    def results(self) -> list[Result]:
        adapter = TypeAdapter(Result)
        found = [_read(file, adapter) for file in self.path.glob("cases/[!.]*.json")]
        return sorted(found, key=lambda result: (result.part, result.case, result.mode))

    def _settings_file(self, name: str) -> Path:
        return self.path / "settings" / f"{name}.json"

    def _file(self, part: Part, mode: Mode, case: str) -> Path:
        # An id may be any text, so it is not used as a name.
        return self.path / "cases" / f"{part}-{mode}-{fingerprint(case.encode())}.json"


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _write(file: Path, content: dict[str, Any]) -> None:
    atomic.write(file, json.dumps({"version": VERSION, "content": content}, indent=2).encode())


def _read(file: Path, adapter: TypeAdapter[T]) -> T:
    try:
        stored = json.loads(file.read_bytes())
        if stored["version"] != VERSION:
            raise MindpaceError(f"{file} has format {stored['version']}, and this mindpace reads format {VERSION}")
        return adapter.validate_python(stored["content"])
    except OSError as error:
        raise MindpaceError(f"cannot read {file}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise MindpaceError(f"{file} is damaged; delete it, and it is measured again") from error
