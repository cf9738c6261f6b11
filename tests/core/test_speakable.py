import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.speakable import Word, WordStream, speakable, spoken_text


def units(pieces):
    stream = WordStream()
    return [word for piece in pieces for word in stream.feed(piece)] + stream.close()


READINGS = {
    "### Menu\n* _Hot_ **soup**\n> ~~cold~~ `tea_pot`": "Menu Hot soup cold tea pot",
    "1. Stir.\n2) Serve.": "one, Stir. two, Serve.",
    "42.": "forty-two.",
    "Up\n\n---\n\nDown": "Up Down",
    "```python\nprint(x)\n```": "print x",
    "| Day | Cost |\n| --- | :-: |\n| Friday | $2 |": "Day, Cost Friday, two dollars",
    "Read [the guide](https://example.com/" + "long/" * 40 + ").": "Read the guide.",
    "See https://www.example.com/help.": "See example dot com slash help.",
    "See https://example.com/watch?v=a1b2": "See example dot com",
    "Mail jo.ann@example.org!": "Mail jo dot ann at example dot org!",
    "Nice 👍🏽! ❤️ Bye :)": "Nice! Bye",
    "[[h@l'oU]]\x00": "h at l'oU",
    "Well—maybe - or not": "Well, maybe, or not",
    "“It’s R&D,” I said.": "It's R and D, I said.",
    "Ask Dr. Lee or Mrs. Fox": "Ask Doctor Lee or Missus Fox",
    "from St. Ives to Elm St. or Oak Dr. today": "from Saint Ives to Elm Street or Oak Drive today",
    "fruit, e.g., figs vs. nuts, etc.": "fruit, for example, figs versus nuts, et cetera.",
    "room No. 5": "room number five",
    "café in Zürich": "café in Zürich",
    "Say 你好 or привет or γειά, not β": "Say or or, not β",
    "𝐛𝐨𝐥𝐝 ﬁsh": "bold fish",
}


@pytest.mark.parametrize("written, spoken", READINGS.items())
def test_text_is_read_as_a_person_would(written, spoken):
    assert speakable(written) == spoken


@pytest.mark.parametrize(
    "sentences",
    [
        ["Is it?", " Yes!", ' "Good."', " **Done.**", " Bye"],
        ["Mr. J. R. Hill joined the U.S. Navy."],
        ["She left the U.S.", " Then she wrote."],
        ["Come at 6 p.m. Monday or 7 a.m. sharp."],
        ["Come at 6 p.m.", " Bring pens, ink, etc.", " Walk up Elm St.", " Knock."],
        ["So do I.", " Add 2.5 lbs. of rice."],
        ["# Title", "\n\n1. One  ", "\n2. Two"],
    ],
)
def test_sentence_ends(sentences):
    marked = "".join(word.written + "¶" * word.ends_sentence for word in units("".join(sentences)))
    assert marked == "¶".join(sentences) + "¶"


@pytest.mark.parametrize("text", ["Hello", "I", "Well,", "**bold**", "No.", "7.", "$5,", "March.", "why?", "Mr."])
def test_settles_at_the_next_whitespace(text):
    stream = WordStream()
    assert stream.feed(text) == []
    assert [word.written for word in stream.feed(" ")] == [text]


@pytest.mark.parametrize("first, second", [("$5", "million"), ("2.5", "kg"), ("6:10", "p.m.,"), ("April", "3,")])
def test_waits_for_a_token_that_may_belong_to_it(first, second):
    stream = WordStream()
    assert stream.feed(f"{first} ") == []
    assert [word.written for word in stream.feed(f"{second} ")] == [f"{first} {second}"]


def test_a_line_break_settles_a_waiting_unit():
    assert WordStream().feed("$5\n") == [Word("$5", "five dollars", True)]


@pytest.mark.parametrize("piece", ["7", "a", "1,", "1.", "*", "](", "$", "%", "a@", "1 + ", "555 ", "字"])
def test_endless_tokens_become_short_units(piece):
    text = piece * (5000 // len(piece))
    words = units([text])
    assert "".join(word.written for word in words).rstrip() == text.rstrip()
    assert max(len(word.written) for word in words) < 100
    assert max(len(word.spoken.split()) for word in words) < 100


def test_a_very_long_number_keeps_every_digit():
    assert speakable("7" * 50) == " ".join(["seven"] * 50)


FRAGMENTS = [*"0159٣ \n.,:-–/$%*+=^()[]|#'?½", " ", "00", "12", "2024", "May", "Dr.", "p.m.", "kg", "th", "s", "www."]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(st.characters(), max_size=4), max_size=40))
def test_invariants(pieces):
    text = "".join(pieces)
    words = units(pieces)
    assert words == units(text)
    assert spoken_text(words) == speakable(text)
    written = "".join(word.written for word in words)
    assert text.startswith(written) and not text[len(written) :].strip()
    assert not words or words[-1].ends_sentence
    for char in "".join(word.spoken for word in words):
        assert char in " ,.?!;:'-" or unicodedata.category(char)[0] in "LM"


@settings(derandomize=True, deadline=None)
@given(st.from_regex(r"\$?[0-9]{1,4}([.,:][0-9]{1,3}){0,3}", fullmatch=True), st.text("ab", max_size=45))
def test_no_unit_ends_inside_a_number(figure, prefix):
    assert any(figure in word.written for word in units(f"{prefix}{figure} each"))
