import pytest

from mindpace.core.numbers import numbers
from mindpace.core.thinking import speaks_early, supported, whole_steps


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Twenty-four eggs, 1,080.25 dollars and a hundred and five cats.", [24, 1080.25, 105]),
        ("Each one costs seven.", [7]),
        ("It is -3 now, and 9-4 is 5.", [-3, 9, 4, 5]),
        ("First, the second box, the 1,200th and the 3.5th.", []),
    ],
)
def test_numbers(text, found):
    assert numbers(text) == found


@pytest.mark.parametrize(
    ("thought", "steps"),
    [("It is 2.5 and", ""), ("One is 4.\nTwo is", "One is 4."), ("A. B! C is 3.", "A. B!"), ("", "")],
)
def test_only_whole_steps_count(thought, steps):
    assert whole_steps(thought) == steps


@pytest.mark.parametrize(
    ("mode", "steps", "last", "buffered", "speaks"),
    [
        ("speak-first", "", None, 0, True),
        ("think-first", "", None, 0, False),
        ("think-first", "a", None, 0, True),
        ("full", "a", None, 0, False),
        ("speak-first", "a", "", 2, False),  # There is time to think on.
        ("speak-first", "a", "", 0.2, True),
        ("speak-first", "a", "a", 0, False),  # There is nothing new to say.
    ],
)
def test_when_the_speaker_does_not_wait(mode, steps, last, buffered, speaks):
    assert speaks_early(mode, steps, last, buffered) is speaks


@pytest.mark.parametrize(
    ("segment", "whole", "allowed"),
    [
        ("First the 12 eggs", False, "First the 12 "),
        ("First the 1", False, "First the "),
        ("That is $", False, "That is "),
        ("First the 12.", True, "First the 12."),
        ("That is 13 eggs", False, None),
        ("That is thirteen eggs ", False, None),
        ("That is twelve hundred", False, "That is "),
        ("That is one hun", False, "That is "),
        ("In Penn", False, "In "),
        ("That is 1.", True, None),
    ],
)
def test_a_guessed_number_is_not_said(segment, whole, allowed):
    assert supported(segment, {12}, whole=whole) == allowed
