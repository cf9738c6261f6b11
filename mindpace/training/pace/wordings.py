"""The recipe's model-written texts, and the spellings in which a recogniser might give them."""

import re
from importlib import resources
from random import Random

from num2words import num2words


def lines_of(kind: str) -> list[str]:
    files = sorted(resources.files(__package__).joinpath("texts").iterdir(), key=lambda file: file.name)
    texts = (file.read_text(encoding="utf-8") for file in files if file.name.startswith(kind))
    return [line for text in texts for line in text.splitlines() if line]


def as_transcribed(text: str, random: Random, keep: str = "") -> str:
    """Recognisers spell out some numbers and abbreviate some units. Numbers that stand in `keep` stay as they are."""
    if random.random() < 0.5:
        text = re.sub(r"(\d+) dollars", r"$\1", text).replace(" percent", "%")
    below = random.choice([0, 10, 10, 13, 1000])

    def spelt(number: re.Match[str]) -> str:
        words: str = num2words(int(number[2])) if int(number[2]) < below and number[2] not in keep else number[2]
        return f"{number[1]}{words if number[1] == ' ' else words.capitalize()}"

    return re.sub(r"(^|[.?!] | )([1-9]\d*)(?=[.,?!]?(?: |$))", spelt, text)
