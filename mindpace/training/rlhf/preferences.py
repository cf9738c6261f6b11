"""The built-in requests and preferences. Their truth is known by construction: no person has ranked them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from mindpace.runtime.config import INSTRUCTIONS
from mindpace.training.pace.problems import NAMES
from mindpace.training.rows import Row, Turn

WITH_MANNER = 0.5  # The share of requests.
FOLLOW_UPS = (
    "Would you like to know more?",
    "Does that help?",
    "Is there anything else I can do?",
    "What do you think?",
    "Shall I go on?",
)
THANKS = ("Thanks for asking.", "Thank you.", "Thank you for calling.", "Thanks!")


@dataclass(frozen=True)
class Manner:
    """A way of speaking that an app asks for. The model gets the instruction, and the judge the rubric."""

    instruction: str
    rubric: str
    obeying: Callable[[str, str, Random], str]
    """Puts a reply into this manner, for a caller of that name."""


MANNERS = (
    Manner(
        "End every reply with a question for the caller.",
        "It answers, and ends with a question.",
        lambda reply, name, random: f"{reply} {random.choice(FOLLOW_UPS)}",
    ),
    Manner(
        "Start every reply by thanking the caller.",
        "It starts with thanks, and answers.",
        lambda reply, name, random: f"{random.choice(THANKS)} {reply}",
    ),
    Manner(
        "The caller is {name}. Say their name in every reply.",
        "It answers, and says the name {name}.",
        lambda reply, name, random: random.choice(
            [f"Well, {name}. {reply}", re.sub(r"([.?!]*)$", rf", {name}\1", reply, count=1)]
        ),
    ),
)


def requests(rows: Sequence[Row], random: Random) -> list[Row]:
    """Some get a manner to keep."""
    return [_in_manner(row, random)[0] if random.random() < WITH_MANNER else row for row in rows]


def pairs(dialogues: Sequence[Row], count: int, random: Random) -> list[Row]:
    """A written reply against a spoilt copy, or a reply that keeps a manner against one that does not."""
    made = []
    for row in random.choices(dialogues, k=count):
        good = row.messages[-1].content
        bad = _spoilt(good, random.choice(dialogues).messages[-1].content, random)
        if random.random() < WITH_MANNER:
            row, obeying = _in_manner(row, random)
            # Or the manner alone would win, whatever else is said.
            good, bad = obeying(good), random.choice([good, good, obeying(bad)])
        if good != bad:
            turns = (*row.messages[:-1], Turn(role="assistant", content=good))
            made.append(row.model_copy(update={"messages": turns, "rejected": Turn(role="assistant", content=bad)}))
    return made


def _in_manner(row: Row, random: Random) -> tuple[Row, Callable[[str], str]]:
    manner, name = random.choice(MANNERS), random.choice(NAMES.split())
    system = f"{INSTRUCTIONS if row.instructions is None else row.instructions} {manner.instruction.format(name=name)}"
    changes = {
        "messages": (Turn(role="system", content=system), *row.dialogue),
        "rubric": manner.rubric.format(name=name),
    }
    return row.model_copy(update=changes), lambda reply: manner.obeying(reply, name, random)


def _spoilt(reply: str, other: str, random: Random) -> str:
    words = reply.split()
    half = " ".join(words[: random.randint(len(words) // 3 + 1, max(len(words) - 2, len(words) // 3 + 1))])
    curt, stuck = words[-1].capitalize(), f"{half} {' '.join(half.split()[-3:] * 2)}."
    return random.choice([other, other, f"{reply} {other}", f"{reply} {reply}", half, curt, stuck])
