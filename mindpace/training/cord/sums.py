"""Spoken sums of two digits: few enough sounds for an adapter to learn on a CPU, and easy for a small model to read."""

from collections.abc import Iterator
from itertools import combinations, permutations
from pathlib import Path
from random import Random

from num2words import num2words

from mindpace.training.cord.speech import spoken
from mindpace.training.rows import Row, Split, Turn, write_rows

QUESTIONS, HEARING = "questions.jsonl", "hearing.jsonl"
DIGITS = range(1, 10)
WORDINGS = ("What is {} plus {}?", "How much is {} plus {}?", "What is the sum of {} and {}?")
COUNT = len(DIGITS) * (len(DIGITS) - 1) * len(WORDINGS)
# No digit is missing from training as the smaller or the larger of a pair.
HELD_OUT: dict[tuple[int, ...], Split] = {
    **dict.fromkeys([(1, 4), (2, 5), (2, 9), (3, 6), (3, 8), (4, 7), (5, 9), (6, 8)], "test"),
    **dict.fromkeys([(1, 7), (2, 6), (4, 9)], "validation"),
}


def build(folder: Path, takes: int, seed: int = 0, most: int | None = None) -> Path:
    """Returns the file of questions. It is written last, so a folder that has it is complete."""
    chosen = Random(seed).sample(list(_problems()), most or COUNT)
    rows = list(spoken([row for row, _ in chosen], folder, takes, seed))
    pairs = (pair for _, pair in chosen for _ in range(takes))
    write_rows(folder / HEARING, (each for both in zip(rows, pairs, strict=True) for each in _hearing(*both)))
    write_rows(folder / QUESTIONS, rows)
    return folder / QUESTIONS


def _problems() -> Iterator[tuple[Row, tuple[int, int]]]:
    for pair in combinations(DIGITS, 2):
        for one, other in permutations(pair):
            for number, wording in enumerate(WORDINGS):
                asked = (Turn(role="user", content=wording.format(one, other)),)
                name, split = f"{one}+{other}-{number}", HELD_OUT.get(pair, "train")
                yield Row(id=name, task="sums", split=split, messages=asked, answer=str(one + other)), pair


def _hearing(row: Row, pair: tuple[int, int]) -> Iterator[Row]:
    """For `align`, which teaches what was said and never its sum."""
    for task, digit, digits in zip(("smaller", "larger"), pair, (DIGITS[:-1], DIGITS[1:]), strict=True):
        word, asked = num2words(digit), Turn(role="user", content=f"Which was the {task} number that I said?")
        messages = (*row.messages, asked, Turn(role="assistant", content=f"You said {word}."))
        changes = {"id": f"{row.id}-{task}", "task": task, "answer": word, "choices": tuple(map(num2words, digits))}
        yield row.model_copy(update={"messages": messages, **changes})
