"""What other programs have found in the recordings: speaker turns, sound events, music structure, chords, words."""

import sqlite3
import threading
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from mindpace.clients.terminal import printable
from mindpace.errors import MindpaceError
from mindpace.training.rows import Faults, Strict, json_object, locate, numbered_lines, validated

Kind = Literal["word", "speaker", "event", "section", "chord"]
SALIENT, FAINT = 0.5, 0.2  # An event's least score.


class Mark(Strict):
    version: Literal[1] = 1
    audio: Path
    kind: Annotated[Kind, BeforeValidator(lambda kind: str(kind).strip().lower())]
    start: float = Field(ge=0)
    end: float
    label: str = Field(pattern=r"\S", max_length=200)
    score: float = Field(1, ge=0, le=1)


class Sidecar:
    """Its lines may come in any order, so they are indexed, in a temporary database on disk."""

    def __init__(self, file: Path) -> None:
        self._lock = threading.Lock()
        self._index = sqlite3.connect("", check_same_thread=False)
        try:
            self._index.execute("CREATE TABLE marks (audio, kind, start, line)")
            with Faults() as faults:
                for number, line in numbered_lines(file):
                    with faults.at(f"{file}:{number}"):
                        if entry := _entry(file.parent, validated(Mark, json_object(line))):
                            self._index.execute("INSERT INTO marks VALUES (?, ?, ?, ?)", entry)
            self._index.execute("CREATE INDEX by_audio ON marks (audio)")
        except MindpaceError:
            self.close()
            raise

    def about(self, audio: Path) -> str:
        query = "SELECT line FROM marks WHERE audio = ? ORDER BY kind, start"
        with self._lock:
            return "\n".join(line for (line,) in self._index.execute(query, [str(audio.resolve())]))

    def close(self) -> None:
        self._index.close()


def _entry(folder: Path, mark: Mark) -> tuple[str, int, float, str] | None:
    if not (audio := locate(folder, mark.audio)).is_file():
        raise MindpaceError(f"audio: there is no file {str(audio)!r}")
    if mark.end < mark.start:
        raise MindpaceError("end: it is before the start")
    if mark.kind == "event" and mark.score < FAINT:
        return None
    kind = "faint event" if mark.kind == "event" and mark.score < SALIENT else mark.kind
    said = f"{mark.start:.2f} to {mark.end:.2f} s: {kind} {printable(mark.label)}"
    return str(audio.resolve()), get_args(Kind).index(mark.kind), mark.start, said
