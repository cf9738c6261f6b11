"""The generative reward: a judge compares a reply with a reference reply."""

from collections.abc import Sequence
from typing import Any

from mindpace.core.conversation import Message
from mindpace.training.rewards.candidate import Candidate
from mindpace.training.rewards.judge import Judge
from mindpace.training.rewards.verdicts import read_preference


def pairwise_reward(
    judge: Judge, history: Sequence[Message], reply: Candidate, reference: Candidate, rubric: str | None = None
) -> float | None:
    """1 for a win, 0.5 for a tie and 0 for a loss, averaged over both orders. `rubric` says what to compare them by.

    None unless both verdicts can be read, since one alone has the judge's taste for a position in it.
    A reply without words, or whose audio has no voice, loses unasked.
    """
    if reply.mute or reference.mute:
        return float(not reply.mute)
    if not (reply.clips and reference.clips):  # Sound for only one would tell the judge which is which.
        reply, reference = Candidate(reply.text), Candidate(reference.text)

    def compare(first: Candidate, second: Candidate) -> float | None:
        texts = comparison(first, second, rubric)
        return judge.ask("pairwise", read_preference, history, first.clips + second.clips, **texts)

    leading, following = compare(reply, reference), compare(reference, reply)
    return None if leading is None or following is None else (leading + 1 - following) / 2


def comparison(first: Candidate, second: Candidate, rubric: str | None) -> dict[str, Any]:
    """The fields of the prompt."""
    texts = {"first": first.words, "first_delivery": first.delivery, "rubric": rubric or None}
    return texts | {"second": second.words, "second_delivery": second.delivery}
