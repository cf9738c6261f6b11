"""A folder of recordings, with the transcripts that its metadata file gives."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path

from mindpace.errors import MindpaceError

AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".webm", ".aif", ".aiff", ".caf"}
COLUMNS = ("file_name", "transcript")

Rows = Iterator[tuple[int, dict[str, object]]]


def find_recordings(folder: Path) -> list[tuple[str, Path, str | None]]:
    """The audio files in a folder and below it, in order of name: each one's name, path and transcript."""
    if not folder.is_dir():
        raise MindpaceError(f"{folder} is not a folder")
    found = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    # Hidden files include the "._" companions that macOS leaves beside every copied file.
    names = [name for name, path in found.items() if path.suffix.lower() in AUDIO_SUFFIXES and "/." not in f"/{name}"]
    if not names:
        raise MindpaceError(f"{folder} holds no audio files ({', '.join(sorted(AUDIO_SUFFIXES))})")
    metadata = [path for name, path in found.items() if name.lower() in ("metadata.jsonl", "metadata.csv")]
    if len(metadata) > 1:
        raise MindpaceError(f"{folder} holds both {metadata[0].name} and {metadata[1].name}; keep one")
    transcripts = _read_transcripts(metadata[0], names) if metadata else {}
    return [(name, found[name], transcripts.get(name)) for name in names]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise MindpaceError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from error
    except OSError as error:
        raise MindpaceError(f"cannot read {path}: {error.strerror}") from error


def _read_transcripts(path: Path, names: list[str]) -> dict[str, str]:
    text = read_text(path)
    known = {name.casefold(): name for name in names} | {name: name for name in names}
    transcripts: dict[str, str] = {}
    for line, row in (_csv_rows if path.suffix.lower() == ".csv" else _json_rows)(path, text):
        listed, transcript = (row.get(column) for column in COLUMNS)
        if not isinstance(listed, str) or "transcript" not in row or isinstance(transcript, list | dict):
            raise MindpaceError(f"{path}, line {line}: expected a file_name and a transcript, as text")
        relative = Path(listed.strip().replace("\\", "/")).as_posix()
        name = known.get(relative) or known.get(relative.casefold())
        if name is None:
            raise MindpaceError(f"{path}, line {line}: there is no audio file {listed!r} in {path.parent}")
        words = "" if transcript is None else " ".join(str(transcript).split())
        if transcripts.setdefault(name, words) != words:
            raise MindpaceError(f"{path}, line {line}: {listed!r} already has another transcript")
    return transcripts


def _json_rows(path: Path, text: str) -> Rows:
    for line, content in enumerate(text.split("\n"), 1):
        if not content.strip():
            continue
        try:
            row = json.loads(content)
        except json.JSONDecodeError as error:
            raise MindpaceError(f"{path}, line {line}: not JSON: {error.msg}") from error
        if not isinstance(row, dict):
            raise MindpaceError(f"{path}, line {line}: expected one JSON object")
        yield line, {_column(key): value for key, value in row.items()}


def _csv_rows(path: Path, text: str) -> Rows:
    """The separator is the one that yields the header. Anything above the header is a title."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        header: list[str] = []
        try:
            for cells in reader:
                if not header:
                    columns = [_column(cell) for cell in cells]
                    header = columns if set(COLUMNS) <= set(columns) else []
                elif any(cell.strip() for cell in cells[len(header) :]):
                    problem = f"more cells than the header; quote a transcript that holds {separator!r}"
                    raise MindpaceError(f"{path}, line {reader.line_num}: {problem}")
                elif any(cell.strip() for cell in cells):
                    yield reader.line_num, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            if header:
                raise MindpaceError(f"{path}, line {reader.line_num}: a quote is misplaced: {error}") from error
        if header:
            return
    raise MindpaceError(f"{path}, line 1: expected a header with the columns file_name and transcript")


def _column(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())
