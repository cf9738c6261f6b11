"""Word error, and estimates with 95% intervals."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import jiwer
from num2words import num2words
from scipy import stats

CONFIDENCE = 0.95

SAME_WORDS = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay", "%": "percent", "&": "and", "°": "degrees"}
CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
LONGEST_QUANTITY = 15  # Digits. Anything longer is a code, and is read digit by digit.


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def percentile(values: Sequence[float], percent: float) -> Estimate:
    """The nearest-rank percentile. Its interval comes from ranks too, so values may be infinite.

    Where the sample is too small to bound the percentile, the interval stops at the sample's extreme.
    """
    if not len(values):
        raise ValueError("a percentile needs at least one value")
    ordered, count = sorted(values), len(values)
    fewest_below, most_below = stats.binom.interval(CONFIDENCE, count, percent / 100)
    ranks = math.ceil(count * percent / 100), int(fewest_below), int(most_below) + 1
    return Estimate(*(float(ordered[min(max(rank, 1), count) - 1]) for rank in ranks))


def proportion(hits: int, total: int) -> Estimate:
    """A rate between 0 and 1, with its Wilson interval."""
    low, high = stats.binomtest(hits, total).proportion_ci(CONFIDENCE, method="wilson")
    return Estimate(hits / total, float(low), float(high))


def mean_share(shares: Sequence[float]) -> Estimate:
    """The mean of values between 0 and 1. The interval is Wilson's for that mean, which is the widest they allow."""
    count, mean = len(shares), math.fsum(shares) / len(shares)
    spread = stats.norm.ppf((1 + CONFIDENCE) / 2) ** 2 / count
    reach = math.sqrt(spread * mean * (1 - mean) + spread**2 / 4)
    return Estimate(mean, *((mean + spread / 2 + sign * reach) / (1 + spread) for sign in (-1, 1)))


def word_error(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """Wrong, missing and extra words over all reference words, pooled over the set."""
    return float(jiwer.wer([as_spoken(text) for text in references], [as_spoken(text) for text in hypotheses]))


def as_spoken(text: str) -> str:
    """English text as lower-case words without punctuation or digits, so that spellings of one utterance agree."""
    text = "".join(char for char in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(char))
    text = re.sub(r"\b[a-z](?:\.[a-z]\b)+", lambda letters: letters[0].replace(".", ""), text)
    text = re.sub(rf"([$£€])({NUMBER})", _say_money, text)
    text = re.sub(r"\b(\d{1,2}):(\d\d)(?!\d)", _say_time, text)
    text = re.sub(r"\b(\d{1,9})(?:st|nd|rd|th)\b", lambda rank: num2words(rank[1], to="ordinal"), text)
    text = re.sub(NUMBER, lambda number: f" {_say_number(number[0])} ", text)
    words = re.findall(r"[^\W_]+|[%&°]", re.sub("['’]", "", text))
    text = " ".join(SAME_WORDS.get(word, word) for word in words)
    text = re.sub(r"\ba (hundred|thousand|million)\b", r"one \1", text)
    return re.sub(r"\b(hundred|thousand|million) and\b", r"\1", text)


def _say_number(number: str) -> str:
    whole, _, fraction = number.replace(",", "").partition(".")
    if re.fullmatch(r"(1[1-9]|20)\d\d", number):
        return str(num2words(whole, to="year"))
    words = _say_digits(whole) if whole.startswith("0") or len(whole) > LONGEST_QUANTITY else str(num2words(whole))
    return f"{words} point {_say_digits(fraction)}" if fraction else words


def _say_digits(digits: str) -> str:
    return " ".join(num2words(int(digit)) for digit in digits)


def _say_money(money: re.Match[str]) -> str:
    whole, _, cents = money[2].partition(".")
    return f"{whole} {CURRENCIES[money[1]]}{'' if whole == '1' else 's'} {cents.lstrip('0')}"


def _say_time(time: re.Match[str]) -> str:
    hour, minute = int(time[1]), int(time[2])
    return f"{hour} {'oh' if 0 < minute < 10 else ''} {minute or ''} "
