"""Marked replies, and the JSON file that keeps them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mindpace import atomic
from mindpace.errors import MindpaceError
from mindpace.training.evaluation.scoring import Reply

FORMAT_VERSION = 1
LARGEST_FILE = 2**30


@dataclass(frozen=True)
class Timing:
    """Of a spoken reply."""

    first_packet_ms: float | None
    cut_off: bool
    longest_stall_ms: float
    wording: str | None
    """What the caller said, if that is known and the server gave its transcript."""


@dataclass(frozen=True, kw_only=True)
class Marked(Reply):
    id: str
    task: str
    asked: str
    expected: list[str] | dict[str, Any]
    right: bool | None
    needless_call: bool | None = None
    marks: dict[str, list[float]] = field(default_factory=dict)
    unjudged: bool = False
    groups: dict[str, str] = field(default_factory=dict)
    timing: Timing | None = None
    divergence: Sequence[float] = ()
    digest: str = ""
    variants: dict[str, "Marked"] = field(default_factory=dict)
    """The replies to the same row under other conditions."""


@dataclass(frozen=True)
class Results:
    settings: dict[str, Any]
    replies: Sequence[Marked]
    complete: bool


def write_results(path: Path, results: Results, figures: dict[str, Any]) -> None:
    # JSON has no infinity, so a percentile that falls on a missed turn becomes null.
    finite = json.loads(json.dumps(figures), parse_constant=lambda _: None)
    report = {"format_version": FORMAT_VERSION, "complete": results.complete, "settings": results.settings}
    report |= finite | {"replies": [asdict(each) for each in results.replies]}
    atomic.write(path, f"{json.dumps(report, indent=2, ensure_ascii=False)}\n".encode(errors="replace"))


def read_results(path: Path) -> Results:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise MindpaceError(f"{path} is larger than {LARGEST_FILE >> 20} MiB")
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) != FORMAT_VERSION:
            raise MindpaceError(f"{path} has format {version!r}, and this mindpace reads {FORMAT_VERSION}")
        return TypeAdapter(Results).validate_python(stored)
    except OSError as error:
        raise MindpaceError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise MindpaceError(f"{path} is damaged, or was not written by `mindpace eval`") from error
