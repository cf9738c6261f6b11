"""IFEval, as VoiceBench uses it: instructions about a reply's form, which a program can check."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mindpace.errors import MindpaceError, needing_extra
from mindpace.training.evaluation.items import Verdict
from mindpace.training.evaluation.scoring import sentences

Check = Callable[[str], object]


def instruction(name: str, arguments: dict[str, Any]) -> Check:
    """It is tried once, so that a fault shows before any work is done."""
    if name not in _CHECKS:
        raise MindpaceError(f"instruction_id_list: {name!r} is not an instruction of IFEval")
    # A table has every argument in every row, and may hold counts as floats.
    given = {key: int(value) if isinstance(value, float) else value for key, value in arguments.items() if value}
    check = partial(_CHECKS[name], **given)
    try:
        check("some words")
    except (TypeError, LookupError, AttributeError) as error:
        raise MindpaceError(f"kwargs: they do not fit {name!r}") from error
    return check


def followed(checks: Sequence[Check], text: str) -> Verdict:
    """Right means that all are followed strictly. Loosely, a reply may lose its asterisks, first line or last line."""
    lines = text.split("\n")
    cuts = [text, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    marks: dict[str, list[float]] = {}
    for name, forms in (("strict", [text]), ("loose", [*cuts, *(cut.replace("*", "") for cut in cuts)])):
        each = [float(any(form.strip() and check(form) for form in forms)) for check in checks]
        marks |= {f"{name} prompts": [min(each)], f"{name} instructions": each}
    return Verdict(all(marks["strict prompts"]), marks)


def _compared(count: int, relation: str, bound: int) -> bool:
    return {"less than": count < bound, "at least": count >= bound}[relation]


def _times(word: str, text: str) -> int:
    return text.lower().count(word.strip().lower())


def _in_language(text: str, language: str) -> bool:
    with needing_extra("bench"):
        from langdetect import DetectorFactory, LangDetectException, detect
    DetectorFactory.seed = 0
    try:
        return bool(detect(text) == language)
    except LangDetectException:  # No letters, and so none of another language.
        return True


def _parts(text: str, divider: str) -> list[str]:
    """None at all if two dividers have nothing between them."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else []


def _opens_paragraph(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [part for part in text.lower().split("\n\n") if part.strip()]
    words = [re.split(r"""[.,?!'"]""", part.split()[0].lstrip("'\""))[0] for part in paragraphs]
    return words[nth_paragraph - 1 : nth_paragraph] == [first_word.lower()] and len(words) == num_paragraphs


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"^```(?i:json)?|```$", "", text.strip()))
    except (ValueError, RecursionError):
        return False
    return True


def _count(pattern: str, text: str) -> int:
    return len(re.findall(pattern, text, re.MULTILINE))


# The parameters have the names that the set's `kwargs` use.
_CHECKS: dict[str, Callable[..., object]] = {
    "keywords:existence": lambda text, keywords: all(_times(word, text) for word in keywords),
    "keywords:frequency": lambda text, keyword, relation, frequency: _compared(
        _times(keyword, text), relation, frequency
    ),
    "keywords:forbidden_words": lambda text, forbidden_words: (
        not any(_count(rf"(?i)\b{re.escape(word)}\b", text) for word in forbidden_words)
    ),
    "keywords:letter_frequency": lambda text, letter, let_relation, let_frequency: _compared(
        _times(letter, text), let_relation, let_frequency
    ),
    "language:response_language": _in_language,
    "length_constraints:number_sentences": lambda text, relation, num_sentences: _compared(
        len(sentences(text)), relation, num_sentences
    ),
    "length_constraints:number_paragraphs": lambda text, num_paragraphs: len(_parts(text, "***")) == num_paragraphs,
    "length_constraints:number_words": lambda text, relation, num_words: _compared(
        _count(r"\w+", text), relation, num_words
    ),
    "length_constraints:nth_paragraph_first_word": _opens_paragraph,
    "detectable_content:number_placeholders": lambda text, num_placeholders: (
        _count(r"\[.*?\]", text) >= num_placeholders
    ),
    "detectable_content:postscript": lambda text, postscript_marker: _times(postscript_marker, text.replace(". ", ".")),
    "detectable_format:number_bullet_lists": lambda text, num_bullets: (
        _count(r"^[ \t]*(?:-|\*[^*])", text) == num_bullets
    ),
    "detectable_format:constrained_response": lambda text: _count(r"My answer is (?:yes|no|maybe)\.", text),
    "detectable_format:number_highlighted_sections": lambda text, num_highlights: (
        _count(r"\*\*?[ \t]*[^\s*][^\n*]*\*\*?", text) >= num_highlights
    ),
    "detectable_format:multiple_sections": lambda text, section_spliter, num_sections: (
        _count(rf"{re.escape(section_spliter.strip())}\s?\d+", text) >= num_sections
    ),
    "detectable_format:json_format": _is_json,
    "detectable_format:title": lambda text: _count(r"<<[ \t]*[^\s<>].*>>", text),
    "combination:two_responses": lambda text: len(parts := _parts(text, "******")) == len(set(parts)) == 2,
    "combination:repeat_prompt": lambda text, prompt_to_repeat: (
        text.strip().lower().startswith(prompt_to_repeat.strip().lower())
    ),
    "startend:end_checker": lambda text, end_phrase: (
        text.strip().strip('"').lower().endswith(end_phrase.strip().lower())
    ),
    "startend:quotation": lambda text: re.fullmatch(r'(?s)".*"', text.strip()),
    "change_case:capital_word_frequency": lambda text, capital_relation, capital_frequency: _compared(
        sum(word.isupper() for word in re.findall(r"\w[\w-]*", text)), capital_relation, capital_frequency
    ),
    "change_case:english_capital": lambda text: _in_language(text.lower(), "en") and text.isupper(),
    "change_case:english_lowercase": lambda text: _in_language(text, "en") and text.islower(),
    "punctuation:no_comma": lambda text: "," not in text,
}
