"""Which rows each stage gets: the user's where they have some of the kind, and else the built-in ones."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from pydantic import Field

from mindpace.errors import MindpaceError
from mindpace.training.align.clips import is_spoken
from mindpace.training.evaluation.questions import read_questions
from mindpace.training.listening import build
from mindpace.training.listening.tasks import reasoned
from mindpace.training.pace import mix
from mindpace.training.policy.optimise import check_question
from mindpace.training.rlhf import preferences
from mindpace.training.rows import Row, divided, read_rows
from mindpace.training.run import AnyRun
from mindpace.training.settings import Section

CHECKS = 100

Divided = tuple[list[Row], list[Row]]
"""For training, and held out."""


class Amounts(Section):
    clips: int = Field(ge=0, le=100_000)
    problems: int = Field(ge=0)
    conversations: int = Field(ge=0)
    pairs: int = Field(ge=1)
    tests: int = Field(ge=0)


@dataclass(frozen=True)
class Rows:
    pairs: Divided
    reasoning: Divided
    dialogues: Divided
    requests: Divided
    tests: list[Row]


def read(path: Path) -> list[Row]:
    return read_rows(path, check=_check)


def gather(run: AnyRun, own: list[Row] | None, amounts: Amounts, *, hears: bool, random: Random) -> Rows:
    written, unseen = (mix.written_dialogues(held_out=held) for held in (False, True))
    pairs = preferences.pairs(written, amounts.pairs, random), preferences.pairs(unseen, amounts.tests, random)
    if own:
        parts = divided(own, CHECKS)

        def those(keep: Callable[[Row], object]) -> Divided:
            return [*filter(keep, parts[0])], [*filter(keep, parts[1])]

        ranked = those(lambda row: row.rejected)
        reasoning = those(lambda row: _is_answered(row) and (is_spoken(row) or row.messages[-1].thought))
        dialogues = those(lambda row: _is_answered(row) and not is_spoken(row))
        tests = [row for row in own if row.split == "test"] or parts[1]
        return Rows(ranked if ranked[0] else pairs, reasoning, dialogues, parts, tests)
    few = min(amounts.problems, 6)
    problems = (
        mix.word_problems(amounts.problems, random, held_out=False),
        mix.word_problems(few, random, held_out=True),
    )
    clips = _listening(run, amounts.clips) if hears and amounts.clips else ([], [])
    counts = (amounts.problems // 4, 0, amounts.conversations)
    return Rows(
        pairs,
        (problems[0] + random.sample(clips[0], len(clips[0])), problems[1] + clips[1][:few]),
        (mix.build(*counts, random, held_out=False), mix.sample(*counts, random)),
        (preferences.requests(written, random), preferences.requests(unseen, random)),
        preferences.requests(read_questions("conversation")[: amounts.tests], Random(0)),
    )


def _listening(run: AnyRun, count: int) -> Divided:
    folder = run.out / "data"
    with run.accelerator.main_process_first():
        if not (folder / build.ROWS).exists():
            build.build(folder, {"train": count, "validation": max(1, count // 10)}, run.seed)
    return divided([reasoned(row) for row in read_rows(folder)], CHECKS)


def _is_answered(row: Row) -> bool:
    return row.messages[-1].role == "assistant"


def _check(row: Row) -> None:
    check_question(row)
    if any(turn.audio and not turn.content.strip() for turn in (*row.messages, *filter(None, [row.rejected]))):
        raise MindpaceError("audio needs its words in `content`, since the judge reads words")
