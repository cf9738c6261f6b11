"""A judge grades a reply on each of several criteria, and weights fitted to people's ratings sum the grades."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from mindpace.audio.files import read_audio
from mindpace.core.clock import RATE
from mindpace.core.conversation import Message
from mindpace.errors import MindpaceError
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.judge import Judge
from mindpace.training.rewards.stored import Stored
from mindpace.training.rewards.total import clipped
from mindpace.training.rewards.verdicts import TOP_GRADE, read_grade
from mindpace.training.rows import Row, Strict, Turn


class Criterion(Strict):
    question: str = Field(pattern=r"\S")
    weight: float


class Rubric(Stored):
    criteria: dict[str, Criterion] = Field(min_length=1, max_length=32)

    def weighted(self, grades: Mapping[str, float]) -> float:
        """The weighted sum over 10, clipped to 0..1."""
        return clipped(sum(each.weight * grades[name] for name, each in self.criteria.items()) / TOP_GRADE)


QUESTIONS = {
    "correctness": "Is what the reply says correct, and does it answer the user?",
    "fluency": "Is the reply coherent, without stumbles, repeats or odd pauses?",
    "prosody": "Are its pitch and rhythm those of a person talking?",
    "emotion": "Does its tone suit the feeling of the conversation?",
    "immersion": "Does it feel like talking with a person?",
}
EVEN = Rubric(criteria={name: Criterion(question=text, weight=1 / len(QUESTIONS)) for name, text in QUESTIONS.items()})


@dataclass(frozen=True)
class Fit:
    rubric: Rubric
    used: int
    left_out: int
    """Rated replies with a grade that could not be read."""
    error: float
    """The root mean square distance from the ratings that it was fitted to, on the reward's scale."""


def rubric_reward(judge: Judge, history: Sequence[Message], reply: Candidate, rubric: Rubric = EVEN) -> float | None:
    """The weighted grades. None if any of them cannot be read."""
    grades = rubric_grades(judge, history, reply, rubric)
    return None if grades is None else rubric.weighted(grades)


def rubric_grades(
    judge: Judge, history: Sequence[Message], reply: Candidate, rubric: Rubric = EVEN
) -> dict[str, float] | None:
    """From 0 to 10. Each is asked for alone, so that one does not colour the next; the prompts share their start."""
    if reply.mute:
        return dict.fromkeys(rubric.criteria, 0.0)
    grades = {}
    for name, criterion in rubric.criteria.items():
        texts = {"reply": reply.words, "delivery": reply.delivery, "criterion": criterion.question}
        if (grade := judge.ask("rubric", read_grade, history, reply.clips, **texts)) is None:
            return None
        grades[name] = grade
    return grades


def fit_rubric(
    judge: Judge, rows: Iterable[Row], rating: str, scale: tuple[float, float], rubric: Rubric = EVEN
) -> Fit:
    """The rubric with the weights that best predict this one of the replies' `ratings`, by least squares.

    `scale` is the worst and the best rating that could be given, such as (1, 5).
    """
    rated, needed = list(_rated(rows, rating, scale)), len(rubric.criteria)
    if len(rated) < needed:
        raise MindpaceError(f"{needed} weights need as many replies with a rating {rating!r}; there are {len(rated)}")
    table, targets = [], []
    for history, turn, target in rated:
        reply = Candidate(turn.content, read_audio(turn.audio, RATE) if turn.audio else None)
        if grades := rubric_grades(judge, history, reply, rubric):
            table.append([grade / TOP_GRADE for grade in grades.values()])
            targets.append(target)
    if len(table) < needed:
        raise MindpaceError(f"the judge's grades could be read for only {len(table)} of {len(rated)} replies")
    weights, *_ = np.linalg.lstsq(table, targets)
    criteria = {
        name: Criterion(question=criterion.question, weight=weight)
        for (name, criterion), weight in zip(rubric.criteria.items(), weights, strict=True)
    }
    error = float(np.sqrt(np.mean(np.square(np.array(table) @ weights - targets))))
    return Fit(Rubric(criteria=criteria), len(table), len(rated) - len(table), error)


def _rated(rows: Iterable[Row], rating: str, scale: tuple[float, float]) -> Iterator[tuple[list[Message], Turn, float]]:
    """Each reply with that rating: what came before it, itself, and the rating as 0..1."""
    worst, best = scale
    if worst == best:
        raise MindpaceError("the worst and the best rating must differ")
    for number, row in enumerate(rows, 1):
        where = f"row {row.id or number!r}"
        for index, turn in [*enumerate(row.messages), (len(row.messages) - 1, row.rejected)]:
            if turn is None or turn.role != "assistant" or rating not in turn.ratings:
                continue
            if not 0 <= (target := (turn.ratings[rating] - worst) / (best - worst)) <= 1:
                raise MindpaceError(f"{where}: the rating {turn.ratings[rating]:g} is not from {worst:g} to {best:g}")
            if not turn.content.strip():
                raise MindpaceError(f"{where}: a rated reply needs its words in `content`")
            yield [earlier.as_message() for earlier in row.messages[:index]], turn, target
