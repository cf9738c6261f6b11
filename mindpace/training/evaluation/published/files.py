"""The records of a JSON list, a JSON Lines file or a Parquet file, each with its place."""

import json
import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from mindpace.errors import MindpaceError, needing_extra
from mindpace.training.rows import Faults, files_at, json_object, numbered_lines

LARGEST_LIST = 2**26
BATCH = 16  # Rows of a Parquet file hold their audio.

Records = Iterator[tuple[int, dict[str, Any]]]

_BETWEEN = re.compile(r"[\s,]*")


def find_files(path: Path) -> list[Path]:
    """A folder's .jsonl files, or else the Parquet files in and below it."""
    return files_at(path) or sorted(file for file in path.rglob("[!.]*") if is_parquet(file))


def is_parquet(file: Path) -> bool:
    return file.suffix.lower() == ".parquet"


def records(file: Path, faults: Faults) -> Records:
    """Numbered by line, or in a Parquet file by row. A fault of the whole file raises."""
    if is_parquet(file):
        yield from _table(file)
    elif is_list(file):
        yield from _list(file, faults)
    else:
        for number, line in numbered_lines(file):
            with faults.at(f"{file}:{number}"):
                yield number, json_object(line)


def is_list(file: Path) -> bool:
    if file.suffix.lower() != ".json" or not os.path.isfile(file) or not os.access(file, os.R_OK):  # noqa: PTH113
        return False
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(1024).lstrip().startswith("[")


def _list(file: Path, faults: Faults) -> Records:
    if file.stat().st_size > LARGEST_LIST:
        raise MindpaceError(f"{file} is larger than {LARGEST_LIST >> 20} MiB")
    try:
        entries = json.loads(text := file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise MindpaceError(f"{file}: not UTF-8 text; save the file as UTF-8") from error
    except json.JSONDecodeError as error:
        raise MindpaceError(f"{file}:{error.lineno}: not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise MindpaceError(f"{file}: not JSON that can be read") from error
    # The parser keeps no lines, so the text is walked again to find where each entry starts.
    decoder, line, start, end = json.JSONDecoder(), 1, 0, text.index("[") + 1
    for entry in entries:
        gap = _BETWEEN.match(text, end)
        assert gap
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        end = decoder.raw_decode(text, start)[1]
        with faults.at(f"{file}:{line}"):
            if not isinstance(entry, dict):
                raise MindpaceError("not a JSON object")
            yield line, entry


def _table(file: Path) -> Records:
    with needing_extra("bench"):
        from pyarrow import ArrowException, parquet
    try:
        with file.open("rb") as content:  # Given a name, pyarrow might take it for an address.
            batches = parquet.ParquetFile(content).iter_batches(BATCH)
            yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
    except (OSError, ArrowException, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or not a Parquet file"
        raise MindpaceError(f"cannot read {file}: {reason}") from error
