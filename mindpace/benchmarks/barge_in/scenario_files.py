"""Reads the user's own scenarios from TOML."""

import difflib
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mindpace.articulation.piper_files import VOICE_FILES
from mindpace.audio import Samples
from mindpace.audio.files import read_audio
from mindpace.audio.folders import read_text
from mindpace.benchmarks.barge_in.scenarios import (
    ECHOING,
    KINDS,
    LONG_PROMPT,
    OVER_A_REPLY,
    SPOKEN,
    Kind,
    Scenario,
    as_kind,
)
from mindpace.benchmarks.cases import RATE
from mindpace.benchmarks.room import Echo
from mindpace.benchmarks.spoken_requests import Request, spoken_steadily
from mindpace.errors import MindpaceError

WITH_A_CLIP = tuple(kind for kind in KINDS if kind != "echo")
ECHO_KEYS = ("echo_delay_ms", "echo_loss_db", "echo_reflections")
KINDS_OF_KEY: dict[str, tuple[Kind, ...]] = {
    **dict.fromkeys(("text", "voice"), SPOKEN),
    **dict.fromkeys(("audio", "gain_db"), WITH_A_CLIP),
    **dict.fromkeys(("prompt", *ECHO_KEYS), OVER_A_REPLY),
    "after_ms": tuple(kind for kind in OVER_A_REPLY if kind in WITH_A_CLIP),
}


class Entry(BaseModel):
    """One `[[scenario]]` table."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, str_strip_whitespace=True, str_min_length=1)

    kind: str
    name: str = ""
    text: str = Field("", max_length=500)
    voice: str = "john"
    audio: str = ""
    gain_db: float = Field(0, ge=-40, le=40)
    prompt: str = LONG_PROMPT
    after_ms: int = Field(1000, ge=0, le=60_000)
    echo_delay_ms: int = Field(140, ge=10, le=2000)
    echo_loss_db: float = Field(18, ge=0, le=80)
    echo_reflections: bool = False


def read_scenarios(path: Path) -> list[Scenario]:
    """Every table is checked before any text is synthesised."""
    entries: dict[str, tuple[str, Entry]] = {}
    for number, table in enumerate(_tables(path), 1):
        place = f"{path}, scenario {number}"
        entry = _entry(place, table)
        name = f"{path.stem}/{entry.name or number}"
        if name in entries:
            raise MindpaceError(f"{place}, key name: another scenario is called {entry.name or number!r} too")
        entries[name] = place, entry
    clips: dict[str, Samples] = {}
    phrases: dict[str, tuple[str, Request]] = {}
    for name, (place, entry) in entries.items():
        with _blaming(place, "audio" if entry.audio else "text"):
            if entry.audio:
                clips[name] = read_audio(_find(path.parent, entry.audio), RATE)
            elif entry.text:
                phrases[name] = entry.voice.lower(), Request.parse(entry.text)
    with _blaming(str(path), "text"):
        clips |= zip(phrases, spoken_steadily(list(phrases.values())), strict=True)
    return [_scenario(name, place, entry, clips.get(name)) for name, (place, entry) in entries.items()]


def _tables(path: Path) -> list[dict[str, Any]]:
    try:
        document = _with_plain_keys(str(path), tomllib.loads(read_text(path)), ["scenario"])
    except tomllib.TOMLDecodeError as error:
        raise MindpaceError(f"{path}: not TOML: {error}") from error
    tables = document.get("scenario")
    if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
        raise MindpaceError(f"{path}, key scenario: expected one or more tables, each headed [[scenario]]")
    return tables


def _with_plain_keys(place: str, table: dict[str, Any], known: list[str]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key not in known:
            advice = difflib.get_close_matches(key, known, n=1) or known
            raise MindpaceError(f"{place}, key {written!r}: unknown; use {', '.join(advice)}")
        if key in plain:
            # Two spellings of a table's heading are read as two lists, whose common order is lost.
            raise MindpaceError(f"{place}, key {key}: written in two spellings; keep to one")
        plain[key] = value
    return plain


def _entry(place: str, table: dict[str, Any]) -> Entry:
    try:
        entry = Entry(**_with_plain_keys(place, table, list(Entry.model_fields)))
    except ValidationError as error:
        first = error.errors()[0]
        cause = "missing" if first["type"] == "missing" else f"{first['msg'].lower()}, not {first['input']!r:.60}"
        raise MindpaceError(f"{place}, key {first['loc'][0]}: {cause}") from error
    with _blaming(place, "kind"):
        kind = as_kind(entry.kind)
    for key, kinds in KINDS_OF_KEY.items():
        if key in entry.model_fields_set and kind not in kinds:
            raise MindpaceError(f"{place}, key {key}: it has no meaning for the kind {kind}")
    if kind in WITH_A_CLIP and not (entry.text or entry.audio):
        raise MindpaceError(f"{place}, key {'text or audio' if kind in SPOKEN else 'audio'}: missing")
    if entry.audio and "voice" in entry.model_fields_set:
        raise MindpaceError(f"{place}, key voice: it has no meaning beside audio")
    if entry.voice.lower() not in VOICE_FILES:
        raise MindpaceError(f"{place}, key voice: {entry.voice!r} is unknown; use {', '.join(VOICE_FILES)}")
    return entry


def _scenario(name: str, place: str, entry: Entry, clip: Samples | None) -> Scenario:
    kind = as_kind(entry.kind)
    echoing = kind in ECHOING or entry.model_fields_set & set(ECHO_KEYS)
    echo = Echo(entry.echo_delay_ms, entry.echo_loss_db, entry.echo_reflections) if echoing else None
    scenario = Scenario(name, kind, "own", text=entry.text, prompt=entry.prompt, after=entry.after_ms / 1000, echo=echo)
    if clip is None:
        return scenario
    with _blaming(place, "audio" if entry.audio else "text"):
        scenario = scenario.saying(clip) if kind in SPOKEN else scenario.sounding(clip)
    return scenario.amplified(10 ** (entry.gain_db / 20))


def _find(folder: Path, written: str) -> Path:
    """As a file system that ignores letter case would, since scenario files travel between machines."""
    path = folder
    for part in Path(written.replace("\\", "/")).parts:
        alike = [child for child in path.glob("*") if child.name.casefold() == part.casefold()]
        path = alike[0] if len(alike) == 1 else path / part
    return path


@contextmanager
def _blaming(place: str, key: str) -> Iterator[None]:
    try:
        yield
    except MindpaceError as error:
        raise MindpaceError(f"{place}, key {key}: {error}") from error
