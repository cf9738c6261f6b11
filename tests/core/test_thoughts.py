import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.thoughts import ThoughtFilter


def filtered(pieces):
    thoughts = ThoughtFilter()
    return "".join(map(thoughts.feed, pieces)) + thoughts.close()


@pytest.mark.parametrize(
    "text, kept",
    [
        ("<think>add them</think>Nine.", "Nine."),
        ("One <think>a</think>two <think>b < c</think>three", "One two three"),
        ("Well. <think>never closed", "Well. "),
        ("<think>cut short </thi", ""),
        ("stray</think> tag", "stray tag"),
        ("1 < 2 and <thin> ice <thi", "1 < 2 and <thin> ice <thi"),
        ("<<think>x<</think>>", "<>"),
    ],
)
def test_thoughts_are_removed(text, kept):
    assert filtered([text]) == filtered(text) == kept


def test_only_a_possible_tag_is_held_back():
    thoughts = ThoughtFilter()
    assert [thoughts.feed(piece) for piece in ["a <", "t", "op"]] == ["a ", "", "<top"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</", "thi", "nk>", "a", " "])))
def test_cuts_do_not_matter(pieces):
    text = "".join(pieces)
    assert filtered(pieces) == filtered([text]) == filtered(text)
