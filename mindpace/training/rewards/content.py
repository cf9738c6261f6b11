"""Rewards for what a reply says."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from text_to_num import alpha2digit

from mindpace.audio import Samples
from mindpace.audio.levels import voiced_span
from mindpace.core.clock import RATE
from mindpace.core.conversation import Message
from mindpace.core.styles import without_tags
from mindpace.errors import MindpaceError
from mindpace.formulation.recogniser import Recogniser
from mindpace.measures import as_spoken, word_error
from mindpace.training.evaluation.answering import transcribe
from mindpace.training.evaluation.scoring import Reply, expected_numbers, is_right
from mindpace.training.rewards.judge import Judge
from mindpace.training.rewards.total import clipped
from mindpace.training.rewards.verdicts import TOP_GRADE, read_grade
from mindpace.training.rows import Row, Turn


def exact_match_reward(reply: str | Reply, expected: str | Row) -> float | None:
    """1 if the reply is right by the rules of `mindpace eval`, else 0. A spoken "seven" equals 7.

    A row brings its question, its other answers, its choices or its call. None if it does not say what is right.
    A reply that was cut short earns 0, or listing guesses until the limit would pay.
    """
    row = _row_for(expected) if isinstance(expected, str) else expected
    right = is_right(row, Reply(without_tags(reply)) if isinstance(reply, str) else reply)
    return None if right is None else float(right and (isinstance(reply, str) or not reply.cut_short))


def intelligibility_reward(recogniser: Recogniser, audio: Samples, text: str) -> float:
    """`word_accuracy_reward` of what the recogniser hears in audio that should say `text`."""
    return word_accuracy_reward(heard_in(recogniser, audio), text)


def word_accuracy_reward(heard: str, text: str) -> float:
    """1 - the word error rate, and at least 0. Saying nothing earns 0, even where `text` is empty."""
    text = without_tags(text)
    return clipped(1 - word_error([text], [heard])) if as_spoken(text) else 0.0


def heard_in(recogniser: Recogniser, audio: Samples) -> str:
    """Silence is kept from the recogniser, which would make words up."""
    return transcribe(recogniser, audio) if np.isfinite(audio).all() and voiced_span(audio, RATE) else ""


def similarity_reward(embed: Callable[[str], NDArray[np.float32]], reply: str, reference: str) -> float:
    """The cosine of the two texts' embeddings, and at least 0. `embed` may be an `embedding.Embedder`.

    Both are embedded as spoken, so that the spelling of a number does not count.
    """
    texts = [as_spoken(without_tags(text)) for text in (reply, reference)]
    if not all(texts):
        return 0.0
    first, second = map(embed, texts)
    lengths = float(np.linalg.norm(first) * np.linalg.norm(second))
    return clipped(float(first @ second) / lengths) if lengths else 0.0


def judged_match_reward(judge: Judge, history: Sequence[Message], reply: str, reference: str) -> float | None:
    """How far the judge finds that the reply says the same as the reference."""
    if not as_spoken(reply := without_tags(reply)):
        return 0.0
    grade = judge.ask("match", read_grade, history, reply=reply, reference=reference)
    return None if grade is None else grade / TOP_GRADE


def _row_for(answer: str) -> Row:
    """An answer that is only a number is matched as one: as words, "seven" would be found in "twenty-seven"."""
    if not as_spoken(answer):
        raise MindpaceError(f"the reference {answer!r} has no words")
    digits = alpha2digit(answer.strip().rstrip(".!"), "en", threshold=0)
    row = Row(messages=(Turn(role="user", content="?"),), answer=digits)
    return row if expected_numbers(row) else row.model_copy(update={"answer": answer})
