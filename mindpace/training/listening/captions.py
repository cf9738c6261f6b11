"""How a turn sounds, in words. An adapter's frames start out as such a caption.

A frozen model is slow to learn from frames alone when to speak of them. One that has met captions as text knows.
"""

from collections.abc import Sequence
from random import Random

from mindpace.training.listening.tasks import TASKS, texts
from mindpace.training.rows import Row, Turn

# A whole block has the preface, and a closing one only the rest. An answer for each task goes between those two parts.
PREFACE, OPENING, ENDING = "(How this call sounds. Mention it only if you are asked to.)\n", "It sounds", ".\n"
BESIDE_REQUESTS = 0.15


def with_captions(rows: Sequence[Row], questions: int, random: Random) -> list[Row]:
    """The rows, some with a caption that changes nothing, and so many questions that only a caption can answer."""
    if not questions:
        return list(rows)
    kept = [_captioned(row, _truth(random), random) if random.random() < BESIDE_REQUESTS else row for row in rows]
    return kept + [_question(random) for _ in range(questions)]


def _truth(random: Random) -> dict[str, str]:
    return {task: random.choice(list(TASKS[task])) for task in sorted(TASKS)}


def _question(random: Random) -> Row:
    task, truth = random.choice(list(TASKS)), _truth(random)
    remarks = random.sample(texts(None, "train"), random.choice([0, 0, 1]))
    asked = Turn(role="user", content=" ".join([*remarks, random.choice(texts(task, "train"))]))
    row = Row(task="listening", messages=(asked, Turn(role="assistant", content=TASKS[task][truth[task]])))
    return _captioned(row, truth, random)


def _captioned(row: Row, truth: dict[str, str], random: Random) -> Row:
    """Before the caller's last words, as many blocks as a turn of their length might have."""
    turns = list(row.messages)
    at = max(index for index, turn in enumerate(turns) if turn.role == "user")
    closing = f"{OPENING} {' '.join(truth.values())}{ENDING}"
    whole = min(3, random.randint(0, 1 + len(turns[at].content) // 60))
    blocks = [PREFACE + closing] * whole + [closing] * (not whole or (whole < 3 and random.random() < 0.6))
    turns[at] = turns[at].model_copy(update={"content": "".join(blocks) + turns[at].content})
    return row.model_copy(update={"messages": tuple(turns)})
