"""How one unit of text is said: markup, addresses, abbreviations and symbols, and which tokens belong together."""

import re
import unicodedata

from mindpace.core import figures
from mindpace.core.figures import MERIDIEM, MONTH, SCALE, UNIT, Rule, rewrite, rules

PAUSES = ",.?!;:"

_ABBREVIATIONS = {
    "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Prof": "Professor", "Mt": "Mount", "Capt": "Captain",
    "Sgt": "Sergeant", "Lt": "Lieutenant", "Gov": "Governor", "Sen": "Senator", "Rev": "Reverend",
    "e.g": "for example", "E.g": "For example", "i.e": "that is", "I.e": "That is", "vs": "versus",
    "approx": "approximately", "Approx": "Approximately", "cf": "compare", "a.k.a": "also known as",
}  # fmt: skip
# These can close a sentence, and then their full stop does both jobs.
_CLOSING_ABBREVIATIONS = {
    "etc": "et cetera", "Inc": "Incorporated", "Ltd": "Limited", "Corp": "Corporation", "Co": "Company",
    "Jr": "Junior", "Sr": "Senior", "Ave": "Avenue", "Blvd": "Boulevard", "Rd": "Road", "Dept": "Department",
    "Ph.D": "PhD",
}  # fmt: skip
_TITLE_OR_ROAD = {"Dr": ("Doctor", "Drive"), "St": ("Saint", "Street")}
_SYMBOLS = {
    "&": "and", "+": "plus", "=": "equals", "×": "times", "÷": "divided by", "±": "plus or minus", "@": "at",
    "%": "percent", "°": "degrees", "≈": "approximately", "≠": "does not equal", "≤": "is at most",
    "≥": "is at least", "√": "the square root of", "π": "pi", "∞": "infinity", "→": "to", "§": "section",
}  # fmt: skip
_ADDRESS_SIGNS = {".": "dot", "/": "slash", "@": "at", "-": "dash", "_": "underscore", ":": "colon", "+": "plus"}
_LONGEST_PATH = 20  # characters; nobody reads out more of a web address than its site and a short path

_GREEK_WORD = re.compile(r"[\u0370-\u03ff\u1f00-\u1fff]{2,}")  # One letter alone is a symbol, and is named.
_URL = r"(?:https?://(?:www\.)?|\bwww\.)(?P<site>[\w.:-]*\w)(?P<path>[/?#](?:\S*[\w/])?)?"
_EMAIL_OR_FILE = (
    r"\b[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|\b[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|edu|gov|io|ai|dev|uk|py|js|txt|pdf|json|csv|html|md)\b(?:/[\w-]+)*"
)
_INITIALS = r"(?<![\w.'°/-])(?<![\d°] )(?:(?:[A-Z]\.){2,}|[A-HJ-Z]\.(?!\w))"
_DOTTED_MEASURE = rf"\d ?(?:[ap]\.m|[AP]\.M|lbs?|oz|ft|tbsp|tsp)\.|\b{figures.SHORT_MONTH}\."
_MAY_CLOSE = re.compile(rf"(?:\b(?:{figures.any_of(_CLOSING_ABBREVIATIONS)}|Dr|St)\.|{_DOTTED_MEASURE})$")
_ENDS_IN_INITIAL = re.compile(f"{_INITIALS}$")
_NEVER_OPENS = re.compile(r"(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Eastern|Central|Pacific|[A-Z]{2,})\b")
_OFTEN_OPENS = re.compile(r"(?:The|This|That|These|There|They|Then|It|Its|If|In|He|She|We|You|But|And|However)\b")

_FIGURE = rf"[(~-]?[{figures.CURRENCY_SIGNS}]?\.?\d"
_OPERATOR = r"[-–+×x*/÷=^<>]"
# A unit that ends like the left side waits, and takes in the next token if that starts like the right side.
_JOINS = [
    (re.compile(f"(?:{left})$"), re.compile(right))
    for left, right in [
        (r"\d", rf"(?:{SCALE}|{UNIT}|{MERIDIEM}|{MONTH})(?![\w'])|\d/\d|{_OPERATOR}$"),
        (r"\d(?:st|nd|rd|th)", rf"{MONTH}\b"),
        (r"\d ?°", r"[CF]\b"),
        (rf"\d[%)]|\d ?{MERIDIEM}", f"{_OPERATOR}$"),
        (rf". {_OPERATOR}", _FIGURE),
        (rf"\b{MONTH}|\b{figures.SHORT_MONTH}\.|[{figures.CURRENCY_SIGNS}]|\bNo\.", r"\d"),
        (r"^\(?(?:\+\d|0\d|\d{3}\b)[\d ()-]*", r"\(?\d{2}|\d[ -]"),
    ]
]
_NUMBER_SIGN = "No."

_MARKUP = rules(
    (r"\]\((?:[^()]|\([^()]*\))*\)?", ""),  # a link's target
    (r"!\[|\[[xX]\]|\[\^\w+\]", ""),  # an image's mark, a ticked box, a footnote
    (r"<br ?/?>", ";"),
    (r"</?(?:b|i|u|p|em|strong|code|sub|sup|ul|ol|li)>", ""),
    (r"&amp;", "&"),
    (r"\\(?:times|cdot)\b", "×"),
    (r"\\div\b", "÷"),
    (r"\\frac\{(\w+)\}\{(\w+)\}", r"\1/\2"),
    (r"(?<=\d)\*\*(?=\d)", "^"),
    (r"(?<=[\d)])\*(?=[\d(])", "×"),
    (r"(?<=.)\*|\*(?=.)|~~|[`\[\]\\\"“”]|(?<![^\W_])_+|_+(?![^\W_])", ""),  # a lone asterisk may mean "times"
)
_TYPOGRAPHY = str.maketrans(
    {"’": "'", "‘": "'", "−": "-", "‑": "-", "‐": "-", "…": "...", "。": ".", "，": ",", "？": "?", "！": "!"}
    | {"℃": "°C", "℉": "°F", "²": "^2", "³": "^3", "⁄": "/", "µ": "μ"}
    | {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "⅛": " 1/8"}
    | {chr(0x2080 + digit): str(digit) for digit in range(10)}
)


def block_marker(token: str, *, line_ends: bool) -> str | None:
    """What stands for a heading, bullet, quote, rule, fence or item number at the start of a line; None for text."""
    if re.fullmatch(r"#+|>+|[-+*•_|:]+|={3,}|(?:```|~~~)[\w+#-]*", token):
        return ""
    # An item's number stays with its item. Alone on a line it is an answer.
    item = re.fullmatch(r"\**(\d\d?)[.)]\**", token)
    return f"{item[1]}," if item and not line_ends else None


def without_markup(token: str) -> str:
    """The token without inline Markdown or invisible characters, and with plain punctuation."""
    visible = "".join(char for char in token if unicodedata.category(char)[0] != "C" and not _styles_emoji(char))
    for pattern, replacement in _MARKUP:
        visible = pattern.sub(replacement, visible)
    return visible.translate(_TYPOGRAPHY).strip() or " "  # never empty, which stands for the end of a line


def _styles_emoji(char: str) -> bool:
    return char in "\ufe0e\ufe0f\u20e3ℹ"


def has_address(token: str) -> bool:
    """Whether the token ends inside a web address or a link's target."""
    return re.search(r"(?:https?://|\bwww\.|\]\()[^)]*$", token) is not None


def waits(text: str, before: str) -> bool:
    """Whether the next token can change how this unit is said. `before` is the sentence's previous unit."""
    if text == _NUMBER_SIGN and not before:
        return False  # an answer, and often the first thing that the caller waits for
    return bool(_MAY_CLOSE.search(text) or _ENDS_IN_INITIAL.search(text)) or any(
        left.search(text) for left, _ in _JOINS
    )


def joins(text: str, token: str) -> bool:
    """Whether the token belongs to the waiting unit."""
    return any(left.search(text) and right.match(token) for left, right in _JOINS)


def say(text: str, before: str, after: str | None) -> str:
    """A unit in plain words. `after` is the next token, "" at the end of a line, None if it is not known."""
    closes = _closes_sentence(text, after)
    if short := re.search(r"\b(Dr|St)\.(?!\w)", text):
        title, road = _TITLE_OR_ROAD[short[1]]
        is_title = _is_title(short[1], before, after or "")
        text = text.replace(short[0], title if is_title else road)
        closes = False if is_title and after else closes
    text = figures.say(rewrite(text, _NAMES), before)
    text = _GREEK_WORD.sub(" ", unicodedata.normalize("NFKC", rewrite(text, _SIGNS)))
    text = "".join(char if _is_speakable(char) else " " for char in text)
    for pattern, replacement in _TIDY:
        text = pattern.sub(replacement, text)
    if closes is None:
        return text.strip()
    return text.strip(" .") + ("." if closes else "")


def _is_title(short: str, before: str, after: str) -> bool:
    """Tells "St. Louis" and "Dr. Lee" from "Main St." and "Elm Dr."."""
    follows_name = before[-1:].isalnum() and not before[0].islower()
    precedes_name = after[:1].isupper() and not _OFTEN_OPENS.match(after)
    # Doctors are mentioned more often than drives, and streets more often than saints.
    return precedes_name or not follows_name if short == "Dr" else precedes_name and not follows_name


def _closes_sentence(text: str, after: str | None) -> bool | None:
    """Whether an abbreviation's full stop also ends the sentence; None if the unit ends in no such abbreviation."""
    if _MAY_CLOSE.search(text):
        return after == "" or bool(after and after[0].isupper() and not _NEVER_OPENS.match(after))
    if _ENDS_IN_INITIAL.search(text):
        return after == "" or bool(after and _OFTEN_OPENS.match(after))
    return None


def _is_speakable(char: str) -> bool:
    """The voices are English. Given another script, they would say "Chinese letter" and the like for each sign."""
    if unicodedata.category(char)[0] in "LM":
        return unicodedata.name(char, "").startswith(("LATIN", "GREEK", "COMBINING"))
    return char in PAUSES + "'-"


def has_other_script(text: str) -> bool:
    """Whether the text has words that go unsaid because of their script."""
    text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    letters = (char for char in text if unicodedata.category(char) in ("Ll", "Lu", "Lo"))
    return bool(_GREEK_WORD.search(text)) or not all(map(_is_speakable, letters))


def _address(address: str) -> str:
    return "".join(f" {_ADDRESS_SIGNS[char]} " if char in _ADDRESS_SIGNS else char for char in address)


def _url(found: re.Match[str]) -> str:
    path = (found["path"] or "").rstrip("/")
    readable = len(path) <= _LONGEST_PATH and re.fullmatch(r"[\w/.-]*", path)
    return _address(found["site"] + (path if readable else ""))


_NAMES: list[Rule] = rules(
    (_URL, _url),
    (_EMAIL_OR_FILE, lambda found: _address(found[0])),
    (rf"\b({figures.any_of(_ABBREVIATIONS)})\.", lambda found: _ABBREVIATIONS[found[1]]),
    (rf"\b({figures.any_of(_CLOSING_ABBREVIATIONS)})\.", lambda found: _CLOSING_ABBREVIATIONS[found[1]]),
    (r"\bvs\b", "versus"),
    (_INITIALS, lambda found: found[0].replace(".", "")),
    (r"\bNo\. ?(?=\d)|#(?=\d)", "number "),
    (r"(?<=\b[A-G])#", " sharp"),
    (r"\bw/o\b", "without"),
    (r"\bw/$", "with"),
)
_SIGNS: list[Rule] = rules(
    (r"->|=>", " to "),
    (figures.any_of(_SYMBOLS), lambda found: f" {_SYMBOLS[found[0]]} "),
    (r"(?<=[a-z])\.(?=[a-z])", " dot "),
    (r"^[:;]-?[()DP]$", ""),  # a smiley
    (r"[—|]|--+|(?<!\w)[-–](?!\w)", ","),
    (r"(?<=\w)–(?=\w)", " to "),
)
_TIDY = rules(
    (r"(?<!\w)['-]|['-](?!\w)", " "),
    (rf"[ {PAUSES}]*([.?!])[ .]*$", r"\1"),
    (rf" *([{PAUSES}])[ {PAUSES}]*", r"\1 "),
    (r" +", " "),
)
