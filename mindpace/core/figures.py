"""Figures in words: counts, money, measures, dates, times, telephone numbers and arithmetic."""

import re
from collections.abc import Callable, Iterable

from num2words import num2words

Replacement = str | Callable[[re.Match[str]], str]
Rule = tuple[re.Pattern[str], Replacement]


def rules(*table: tuple[str, Replacement]) -> list[Rule]:
    """Compiles a table of patterns and their replacements."""
    return [(re.compile(pattern), replacement) for pattern, replacement in table]


def rewrite(text: str, table: Iterable[Rule]) -> str:
    """Applies the rules in order, keeping each replacement apart from the letters and digits beside it."""
    for pattern, replacement in table:

        def spaced(found: re.Match[str], replacement: Replacement = replacement) -> str:
            words = found.expand(replacement) if isinstance(replacement, str) else replacement(found)
            if words == found[0]:
                return words
            left, right = found.string[: found.start()][-1:], found.string[found.end() :][:1]
            keeps_start = words[:1] == found[0][:1]  # the rule only looked at the end of a number
            return " " * (left.isalnum() and not keeps_start) + words + " " * right.isalnum()

        text = pattern.sub(spaced, text)
    return text


def any_of(options: Iterable[str]) -> str:
    """A pattern for the longest of the options that matches."""
    return "(?:" + "|".join(map(re.escape, sorted(options, key=len, reverse=True))) + ")"


_MONTHS = [
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
]  # fmt: skip
_SHORT_MONTHS = {month[:3]: month for month in _MONTHS if month != "May"} | {"Sept": "September"}
_SCALES = {"k": "thousand", "K": "thousand", "m": "million", "M": "million", "B": "billion", "bn": "billion"}
_CURRENCIES = {
    "$": ("dollar(s)", "cent(s)"), "£": ("pound(s)", "penny/pence"), "€": ("euro(s)", "cent(s)"),
    "¥": ("yen", ""), "₹": ("rupee(s)", "paisa/paise"),
}  # fmt: skip
_UNITS = {
    "%": "percent", "¢": "cent(s)", "USD": "US dollar(s)", "EUR": "euro(s)", "GBP": "pound(s)",
    "°": "degree(s)", "°C": "degree(s) Celsius", "°F": "degree(s) Fahrenheit",
    "° C": "degree(s) Celsius", "° F": "degree(s) Fahrenheit",
    "mg": "milligram(s)", "g": "gram(s)", "kg": "kilogram(s)", "oz": "ounce(s)", "lb": "pound(s)", "lbs": "pound(s)",
    "nm": "nanometer(s)", "μm": "micrometer(s)", "mm": "millimeter(s)", "cm": "centimeter(s)", "m": "meter(s)",
    "km": "kilometer(s)", "ft": "foot/feet", "yd": "yard(s)", "mi": "mile(s)",
    "m^2": "square meter(s)", "cm^2": "square centimeter(s)", "km^2": "square kilometer(s)",
    "m^3": "cubic meter(s)", "cm^3": "cubic centimeter(s)",
    "ml": "milliliter(s)", "mL": "milliliter(s)", "L": "liter(s)", "gal": "gallon(s)",
    "tsp": "teaspoon(s)", "tbsp": "tablespoon(s)", "kcal": "kilocalorie(s)",
    "ms": "millisecond(s)", "s": "second(s)", "sec": "second(s)", "min": "minute(s)", "mins": "minute(s)",
    "h": "hour(s)", "hr": "hour(s)", "hrs": "hour(s)",
    "mph": "mile(s) per hour", "km/h": "kilometer(s) per hour", "kph": "kilometer(s) per hour",
    "m/s": "meter(s) per second", "km/s": "kilometer(s) per second", "m/s^2": "meter(s) per second squared",
    "KB": "kilobyte(s)", "kB": "kilobyte(s)", "MB": "megabyte(s)", "GB": "gigabyte(s)", "TB": "terabyte(s)",
    "Mbps": "megabit(s) per second", "Gbps": "gigabit(s) per second",
    "Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz", "dB": "decibel(s)",
    "V": "volt(s)", "W": "watt(s)", "kW": "kilowatt(s)", "kWh": "kilowatt hour(s)", "mAh": "milliamp hour(s)",
} | {sign: names[0] for sign, names in _CURRENCIES.items()}  # fmt: skip
_OPERATORS = {
    "-": "minus", "*": "times", "x": "times", "/": "divided by", "^": "to the power of",
    "<": "is less than", ">": "is greater than", "<=": "is at most", ">=": "is at least",
}  # fmt: skip
_PARTS = {2: "half/halves", 4: "quarter(s)"}
_LONGEST_CARDINAL = 15  # digits: up to the trillions
_LONGEST_UNGROUPED = 9  # digits: a longer run without commas is an identifier

CURRENCY_SIGNS = "".join(_CURRENCIES)
SHORT_MONTH = any_of(_SHORT_MONTHS)
MONTH = any_of([*_MONTHS, *_SHORT_MONTHS])
SCALE = "(?:thousand|million|billion|trillion)"
UNIT = any_of(_UNITS)
MERIDIEM = r"(?:[ap]\.m\b\.?|[AP]\.M\b\.?|[ap]m\b|[AP]M\b)"
_INTEGER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
_NUMBER = rf"(?:{_INTEGER}(?:\.\d+)?|(?<![\w.])\.\d+)"
_FRACTION = r"(?<![\d./])(?:(\d+) )?(\d{1,3})/(\d{1,3})(?![\d/]|[.,]\d)"
_DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_YEAR = r"(?:1\d|20)\d\d"
_ALONE, _WHOLE = r"(?<!\d)(?<!\d[.,:])", r"(?!\d|[.,:]\d)"  # no part of a longer number, to the left and the right


def _spell(value: int, form: str = "cardinal") -> str:
    # The library's commas would be pauses in the middle of a number.
    return str(num2words(value, to=form)).replace(",", "").replace(" and ", " ").replace("oh-", "oh ")


def _digits(figure: str) -> str:
    return " ".join(_spell(int(digit)) for digit in figure if digit.isdecimal())


def _number(figure: str) -> str:
    whole, _, decimals = figure.partition(".")
    longest = _LONGEST_CARDINAL if "," in whole else _LONGEST_UNGROUPED
    whole = whole.replace(",", "")
    words = _spell(int(whole)) if whole and whole[0] != "0" and len(whole) <= longest else _digits(whole)
    return f"{words} point {_digits(decimals)}".strip() if decimals else words


def _inflect(name: str, *, one: bool) -> str:
    """Picks the singular or the plural from "mile(s)" or "foot/feet"."""
    return name.replace("(s)", "" if one else "s").split("/")[0 if one else -1]


def _count(figure: str, name: str) -> str:
    return f"{_number(figure)} {_inflect(name, one=figure == '1')}"


def _ordinal(figure: str) -> str:
    figure = figure.replace(",", "")
    return _spell(int(figure), "ordinal") if len(figure) <= _LONGEST_CARDINAL else _digits(figure)


def _year(figure: str) -> str:
    return _spell(int(figure), "year")


def _decade(found: re.Match[str]) -> str:
    return re.sub("y$", "ie", _year(found[1])) + "s"


def _date(year: str, month: str, day: str) -> str:
    if int(month) > 12:
        month, day = day, month
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return ", ".join(map(_number, (month, day, year)))
    return f"{_MONTHS[int(month) - 1]} {_ordinal(day)}, {_year(year) if len(year) == 4 else _number(year)}"


def _month_and_day(found: re.Match[str]) -> str:
    month, *days = found.groups()
    return f"{_SHORT_MONTHS.get(month, month)} {' to '.join(_ordinal(day) for day in days if day)}"


def _time(found: re.Match[str]) -> str:
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    words = [_spell(hour)]
    if minute:
        words.append(("oh " if minute < 10 else "") + _spell(minute))
    elif not found[4]:
        words.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if second:
        words.append("and " + _count(str(second), "second(s)"))
    if found[4]:
        words.append(f"{found[4][0].upper()}-M")  # espeak reads "A M" as "uh em", and a final "AM" as the verb
    return " ".join(words)


def _telephone(found: re.Match[str]) -> str:
    return "plus " * found[0].startswith("+") + ", ".join(map(_digits, re.findall(r"\d+", found[0])))


def _money(found: re.Match[str]) -> str:
    sign, low, amount, scale = found.groups()
    major, minor = _CURRENCIES[sign]
    whole, _, cents = amount.partition(".")
    if scale:
        scale = _SCALES.get(scale, scale.strip())
        words = f"{_number(amount)} {scale} {_inflect(major, one=False)}"
    elif not minor or len(cents) not in (1, 2):
        words = _count(amount, major)
    else:
        cents = str(int(cents.ljust(2, "0")))
        parts = [_count(figure, name) for figure, name in ((whole, major), (cents, minor)) if figure.strip("0")]
        words = " and ".join(parts) or _count("0", major)
    return f"{_number(low)} to {words}" if low else words


def _fraction(found: re.Match[str]) -> str:
    whole, top, bottom = found[1], int(found[2]), int(found[3])
    if 0 < top < bottom and (bottom <= 10 or top == 1 or bottom in (16, 32)):
        part = _PARTS.get(bottom) or _ordinal(found[3]).removeprefix("one ") + "(s)"
        article = "an" if part.startswith(("eigh", "eleven")) else "a"
        words = f"{article if whole and top == 1 else _spell(top)} {_inflect(part, one=top == 1)}"
    else:
        words = f"{_spell(top)} {'out of' if top <= bottom and bottom in (5, 10, 100) else 'over'} {_spell(bottom)}"
    return f"{_number(whole)} and {words}" if whole else words


def _spaced_range(found: re.Match[str]) -> str:
    """Without an equals sign, "5 - 10" is a range and "10 - 5" a difference."""
    low, high = (float(figure.replace(",", "")) for figure in found.groups())
    return f"{found[1]} to" if low < high else found[0]


def _measure(found: re.Match[str]) -> str:
    amount, scale, unit = found.groups()
    name = _UNITS[unit]
    if re.fullmatch(r"\d+/\d+", amount):
        return f"{amount} of {'an' if name.startswith(('ou', 'ho')) else 'a'} {_inflect(name, one=True)}"
    if scale or "/" in amount:
        return f"{amount}{scale or ''} {_inflect(name, one=False)}"
    return _count(amount, name)


# Order matters: each rule turns its digits into words, which hides them from the more general rules after it.
_DATES_AND_CODES = rules(
    (r"\b(\d{4})-(\d\d)-(\d\d)(?:T(?=\d)|\b)", lambda found: _date(*found.groups())),
    (r"\b(\d\d?)/(\d\d?)/(\d{4}|\d\d)\b", lambda found: _date(found[3], found[1], found[2])),
    (r"(?<![\w)])\+\d(?:[ ()-]{0,2}\d){6,}", _telephone),
    (rf"{_ALONE}(?:1[ .-])?(?:\(\d{{3}}\) ?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}{_WHOLE}", _telephone),
    (rf"{_ALONE}0\d+(?:[ -]\d{{2,}})+{_WHOLE}", _telephone),
    (rf"{_ALONE}(?<![{CURRENCY_SIGNS}])\d{{3}}-(?!\d\d[05]0)\d{{4}}{_WHOLE}", _telephone),  # but 500-1000 is a range
    (r"\b24/7\b", "twenty-four seven"),
    (r"\b(v)?(\d+(?:\.\d+){2,}|(?<=v)\d+\.\d+)",
     lambda found: "version " * bool(found[1]) + " point ".join(map(_number, found[2].split(".")))),
)  # fmt: skip
_SPACED_RANGE = rules((rf"{_ALONE}({_NUMBER}) - (?=[{CURRENCY_SIGNS}]?({_NUMBER}))", _spaced_range))
_EQUATIONS = rules((r"(?<=[\d)]) ?- ?(?=[\d(])", " minus "))
_QUANTITIES = rules(
    (rf"\b({MONTH})\.? {_DAY}(?:[-–]{_DAY})?\b{_WHOLE}", _month_and_day),
    (rf"{_ALONE}\b{_DAY} ({MONTH})\b", lambda found: f"the {_ordinal(found[1])} of {found[2]}"),
    (rf"\b({SHORT_MONTH})\.?(?= \d)|(?<=of )({SHORT_MONTH})\b", lambda found: _SHORT_MONTHS[found[1] or found[2]]),
    (rf"(:\d\d|\d ?{MERIDIEM}|\b{_YEAR}|%) ?[-–] ?(?=\d)", r"\1 to"),
    (rf"(?<=\d) ?[-–] ?(?=\d\d?:\d\d|\d+ ?{MERIDIEM})", "to"),
    (rf"{_ALONE}(2[0-4]|[01]?\d):([0-5]\d)(?::([0-5]\d))?(?!\d)(?: ?({MERIDIEM}))?", _time),
    (rf"{_ALONE}(1[0-2]|0?[1-9])(?:\.([0-5]\d))?() ?({MERIDIEM})", _time),
    (rf"(?<![\w)%])-(?=[{CURRENCY_SIGNS}]?\.?\d)", "minus "),
    (rf"~(?=[{CURRENCY_SIGNS}]?\d)", "about "),
    (r"\^([23])(?![\d.]\d|\d)(?<!m\^.)(?<!/s\^.)", lambda found: "squared" if found[1] == "2" else "cubed"),
    (rf"(?<=[\d)]) ?([<>]=?|[*x^]|(?<= )[-/](?= )) ?(?=[(\d{CURRENCY_SIGNS}]|minus)",
     lambda found: f" {_OPERATORS[found[1]]} "),
    (r"(?<=[^\W\dms])\^", " to the power of "),
    (r"([<>])(?=\d)", lambda found: _OPERATORS[found[1]].removeprefix("is ") + " "),
    (rf"(?<=[\dkKM]) ?[-–] ?(?=[{CURRENCY_SIGNS}]\d)", " to "),
    (rf"(\d(?: ?{UNIT})?)/(?=[a-z]{{2}})", r"\1 per"),
    (rf"(?<=per )({UNIT})(?!\w)", lambda found: _inflect(_UNITS[found[1]], one=True)),
    (rf"([{CURRENCY_SIGNS}]) ?(?:({_NUMBER})[-–])?({_NUMBER})( {SCALE}\b|{any_of(_SCALES)}\b)?", _money),
    (r"(?<=\d) ?– ?(?=\d)|(?<=\d)-(?=\d)|(?<=\d):(?=\d)", "to"),
    (rf"{_ALONE}'?((?:1\d|20)?\d0)'?s\b", _decade),
    (r"\b(\d)'(\d\d?)\b", r"\1 foot \2"),
    (rf"((?:\d+ )?\d+/\d+|{_NUMBER})( {SCALE})? ?({UNIT})(?![\w'])", _measure),
    (rf"({_NUMBER})(k|M|B|bn)\b(?<!\b\dB)(?<!\b\d\dB)", lambda found: f"{_number(found[1])} {_SCALES[found[2]]}"),
    (r"(?<=\d)x\b", "times"),
    (_FRACTION, _fraction),
    (r"(?<=\d)/(?=\d)", "over"),
    (rf"({_INTEGER})(?:st|nd|rd|th)\b", lambda found: _ordinal(found[1])),
)  # fmt: skip
_ANY_YEAR = rules((rf"{_ALONE}{_YEAR}{_WHOLE}", lambda found: _year(found[0])))
_LIKELY_YEAR = rules((rf"{_ALONE}(?:1[5-9]|20)\d\d{_WHOLE}", lambda found: _year(found[0])))
_CODE = rules((rf"^\d{{3,}}{_WHOLE}", lambda found: _digits(found[0])))
_PLAIN = rules((_NUMBER, lambda found: _number(found[0])))

# What the word before says about a bare number.
_CUES = {
    **dict.fromkeys(["in", "since", "year", "until", "circa"], _ANY_YEAR),
    **dict.fromkeys(["call", "dial", "code", "pin", "zip", "extension"], _CODE),
}


def say(text: str, before: str = "") -> str:
    """Puts every figure of a short text into words. `before` is the word before the text."""
    if not re.search(r"\d", text):
        return text
    if re.search(r"[=+×÷*]", text.lstrip("+")):
        # In a sum, a hyphen is no range and 1999 is no year.
        return rewrite(text, [*_EQUATIONS, *_QUANTITIES, *_PLAIN])
    bare = _CUES.get(before.lower().rstrip(":"), _LIKELY_YEAR)
    words = rewrite(text, [*_DATES_AND_CODES, *_SPACED_RANGE, *_QUANTITIES, *bare, *_PLAIN])
    return words.removeprefix("the ") if before.lower() == "the" else words
