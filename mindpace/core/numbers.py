"""The numbers in a text, whether in digits or spelled out."""

import re

from text_to_num import alpha2digit

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?+(st|nd|rd|th)?")


def numbers(text: str) -> list[float]:
    """In order. Ordinals are left out, and so is a lone "one", which is more often a pronoun."""
    found = _NUMBER.finditer(alpha2digit(text, "en", threshold=2))
    return [float(number[0].replace(",", "")) for number in found if not number[1]]
