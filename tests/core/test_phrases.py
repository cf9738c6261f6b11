import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.phrases import phrase_length
from mindpace.core.speakable import Word, WordStream, spoken_text
from mindpace.core.thoughts import ThoughtFilter


@pytest.mark.parametrize(
    "text, relaxed, hurried",
    [
        ("", 0, 0),
        ("It is late ", 0, 3),
        ("Yes, well, it is ", 0, 2),
        ("Yes, it is. Go home. Now ", 3, 3),
        ("# Soup\nBoil it ", 2, 2),
        ("go " * 24, 0, 24),
        ("go " * 25, 25, 25),
        ("go " * 60, 25, 25),
        ("go " * 9 + "on, " + "go " * 17 + "home. ", 28, 28),
        ("go " * 9 + "on, " + "go " * 30 + "home. ", 10, 10),
        ("So, " + "go " * 30, 25, 1),
        ("go " * 12 + "and " + "go " * 20, 12, 12),
        ("$777,777 " * 6 + "each ", 3, 3),  # eight spoken words apiece
    ],
)
def test_phrase_length(text, relaxed, hurried):
    words = WordStream().feed(text)
    assert (phrase_length(words, hurry=False), phrase_length(words, hurry=True)) == (relaxed, hurried)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(Word, st.just(""), st.sampled_from(["", "a", "and", "a,", "a " * 40]), st.booleans())))
def test_hurry_always_makes_progress(words):
    assert bool(words) <= phrase_length(words, hurry=True) <= len(words)


def test_a_hurried_character_stream_speaks_no_thought_and_splits_no_figure():
    thoughts, stream, waiting, phrases = ThoughtFilter(), WordStream(), [], []
    for char in "<think>look it up</think>**Leave** at 8:15 p.m. with 3.5 kg for $2 million.\n":
        waiting += stream.feed(thoughts.feed(char))
        while count := phrase_length(waiting, hurry=True):
            phrases.append(spoken_text(waiting[:count]))
            del waiting[:count]
    assert phrases == [
        "Leave",
        "at",
        "eight fifteen P-M with",
        "three point five kilograms",
        "for",
        "two million dollars.",
    ]
