"""The numbers in a text, whether in digits or spelled out."""

import re

from text_to_num import alpha2digit

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")


def numbers(text: str) -> list[float]:
    """In order. A lone "one" is left out, since it is more often a pronoun."""
    return [float(found.replace(",", "")) for found in _NUMBER.findall(alpha2digit(text, "en", threshold=2))]
