"""Whether a reply to speech reaches the same answer as the reply to text. It need not be the right one."""

from mindpace.measures import as_spoken
from mindpace.training.evaluation.scoring import Reply, chosen, sentences, stated_number
from mindpace.training.rewards.content import judged_match_reward
from mindpace.training.rewards.judge import Judge
from mindpace.training.rows import Row


def agreement(row: Row, reply: Reply, reference: Reply, judge: Judge | None = None) -> float | None:
    """1 or 0. None if the reference has no answer, or the judge no verdict."""
    if (wanted := final_answer(row, reference)) is None:
        return None
    if judge is None or reply.cut_short:
        return float(final_answer(row, reply) == wanted)
    grade = judged_match_reward(judge, [turn.as_message() for turn in row.dialogue], reply.text, reference.text)
    return None if grade is None else float(grade > 0.5)


def final_answer(row: Row, reply: Reply) -> str | float | None:
    """Its choice if the row offers any, else the number that it states, else the words of its last sentence."""
    if reply.cut_short:
        return None
    if row.choices:
        return chosen(row.choices, reply.text)
    if stated := stated_number(row, reply.text):
        return stated.value
    return as_spoken(reply.text[slice(*sentences(reply.text)[-1])]) or None
