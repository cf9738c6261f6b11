"""`mindpace say`: a text of any length goes through a reply's speaker into a file, a line at a time."""

import io
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import soundfile
from rich.console import Console

from mindpace import atomic
from mindpace.articulation.choice import DEFAULT_VOICE, choose
from mindpace.audio.files import WRITABLE_SUFFIXES, prepare_output
from mindpace.core import wording
from mindpace.core.styles import STYLES, Controls
from mindpace.errors import MindpaceError
from mindpace.runtime.config import usable_cores
from mindpace.runtime.speaker import Speaker

LONGEST_LINE = 2000  # Characters read at once.
FULL_LINE = 55  # A line this long was probably wrapped, and a shorter one ended on purpose.


def read_aloud(
    text: str | None, file: Path | None, out: Path, *, voice: str | None, device: str, style: str, controls: Controls
) -> float:
    """Speak `text`, or else `file`, or else standard input. Returns the seconds written."""
    if style.lower() not in STYLES:
        raise MindpaceError(f"there is no style {style!r}; use {', '.join(STYLES)}")
    choice = choose(voice or DEFAULT_VOICE)
    with _open(text, file) as source:
        lines = _lines(source, name=str(file or "the text"))
        first = next((line for line in lines if line.strip()), None)
        if first is None:
            raise MindpaceError("there is nothing to say: the text is empty")
        prepare_output(out, WRITABLE_SUFFIXES)
        if choice.folder is None and controls != Controls(pace=controls.pace):
            _note("Piper follows only --pace")
        loaded = choice.load(usable_cores(), device)
        speaker = Speaker(loaded, loaded.rate, controls=controls)
        _record(speaker, chain([f"[{style}]"], unwrapped(chain([first], lines))), out, loaded.rate)
    return speaker.seconds


def unwrapped(lines: Iterable[str]) -> Iterator[str]:
    """In a reply, a line break ends a sentence. In a book, most only keep the page narrow, and become spaces."""
    before = ""
    for line in lines:
        if before.endswith("\n"):
            opening = next(iter(line.split()), "")
            plain = bool(opening) and wording.block_marker(opening, line_ends=False) is None
            runs_on = opening[:1].islower() or (len(before) > FULL_LINE and not before.startswith("#"))
            yield " " if plain and runs_on else "\n"
        yield line.removesuffix("\n")
        before = line


def _record(speaker: Speaker, pieces: Iterable[str], out: Path, rate: int) -> None:
    left_out = False
    with atomic.replacing(out) as scratch, Console(stderr=True).status("Speaking") as status:
        try:
            with soundfile.SoundFile(scratch, "w", rate, channels=1) as sound:
                for spoken in speaker.read(pieces):
                    sound.write(np.clip(spoken.audio, -1, 1))
                    left_out = left_out or any(wording.has_other_script(word.text) for word in spoken.words)
                    status.update(f"Spoken {speaker.seconds:.0f} s")
        except soundfile.LibsndfileError as error:
            raise MindpaceError(f"cannot write {out}: {error.error_string}") from error
        if not speaker.seconds:
            cause = "the voice reads only the Latin script" if left_out else "the text has no words"
            raise MindpaceError(f"there is nothing to say: {cause}")
    if left_out:
        _note("words in other scripts than Latin were left out")


def _open(text: str | None, file: Path | None) -> TextIO:
    if file and text is not None:
        raise MindpaceError("give either a text or --in, not both")
    if text not in (None, "-"):
        return io.StringIO(text, newline=None)
    if not file and text is None and sys.stdin.isatty():
        raise MindpaceError("there is nothing to say: give a text, --in FILE, or - for standard input")
    try:
        return file.open(encoding="utf-8-sig") if file else io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig")
    except OSError as error:
        raise MindpaceError(f"cannot read {file}: {error.strerror}") from error


def _lines(source: TextIO, name: str) -> Iterator[str]:
    try:
        while line := source.readline(LONGEST_LINE):
            if "\0" in line:
                raise MindpaceError(f"{name} is not text in UTF-8")
            yield line
    except UnicodeDecodeError as error:
        raise MindpaceError(f"{name} is not text in UTF-8") from error
    except OSError as error:
        raise MindpaceError(f"cannot read {name}: {error.strerror}") from error


def _note(message: str) -> None:
    print(f"mindpace: {message}", file=sys.stderr)
