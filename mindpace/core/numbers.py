"""The numbers in a text, whether in digits or spelled out."""

import re

from text_to_num import alpha2digit

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?<!\d)(?:\d{1,3}(?:,\d{3})+|\d++)(?:\.\d+)?(?!st|nd|rd|th)")


def numbers(text: str) -> list[float]:
    """In order. Ordinals are left out, and so is a lone "one", which is more often a pronoun."""
    return [float(found.replace(",", "")) for found in _NUMBER.findall(alpha2digit(text, "en", threshold=2))]
