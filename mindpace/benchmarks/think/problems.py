"""The problems, and their sound."""

from dataclasses import dataclass
from itertools import cycle

from mindpace.audio import Samples
from mindpace.audio.files import read_audio
from mindpace.audio.levels import voiced_span
from mindpace.benchmarks.cases import RATE, Case
from mindpace.benchmarks.spoken_requests import VOICES, Request, spoken_steadily
from mindpace.errors import MindpaceError
from mindpace.training.evaluation.questions import asked
from mindpace.training.evaluation.scoring import expected_numbers
from mindpace.training.rows import Row


@dataclass(frozen=True)
class Problem:
    row: Row
    case: Case


def check_problems(rows: list[Row], data: str) -> None:
    ids = set()
    for row in rows:
        if len(asked(row)) > 1 or row.tools or row.instructions is not None or not expected_numbers(row):
            raise MindpaceError(f"{data}: {row.id!r} is not one question from the user with a number for its answer")
        if row.id in ids:
            raise MindpaceError(f"{data}: two rows have the id {row.id!r}")
        ids.add(row.id)


def spoken(rows: list[Row]) -> list[Problem]:
    """A row without a recording is spoken by the next Piper voice."""
    turns = [row.messages[0] for row in rows]
    unrecorded = [Request(turn.content) for turn in turns if turn.audio is None]
    made = iter(spoken_steadily(list(zip(cycle(VOICES), unrecorded, strict=False))))
    clips = [read_audio(turn.audio, RATE) if turn.audio else next(made) for turn in turns]
    return [Problem(row, _case(row, clip)) for row, clip in zip(rows, clips, strict=True)]


def _case(row: Row, clip: Samples) -> Case:
    span = voiced_span(clip, RATE)
    if span is None:
        raise MindpaceError(f"the recording of {row.id!r} holds no speech")
    return Case(row.id, clip, span[1] / RATE, row.messages[0].content or None)
