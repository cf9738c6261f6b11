import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core.script import Script
from mindpace.core.styles import NEUTRAL, STYLES, Controls, without_tags
from mindpace.errors import MindpaceError


def phrases(pieces):
    script, taken = Script(), []
    for piece in pieces:
        script.feed(piece)
    script.close()
    while script.waiting:
        words, style = script.take(hurry=False)
        taken.append(("".join(word.written for word in words), style))
    return taken


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[calm] Breathe in.", "Breathe in."),
        ("Good. [BRIGHT]  [urgent] Go!", "Good. Go!"),
        ("Good.[bright]Go!", "Good. Go!"),
        ("It is <calm>fine</calm>.", "It is fine."),
        ("[[calm]a] [1] [calmly] a < b [cal", "[ a] [1] [calmly] a < b [cal"),
        ("Stay calm.", "Stay calm."),
    ],
)
def test_only_tags_are_taken_out(text, shown):
    assert without_tags(text) == shown


def test_a_style_starts_at_the_next_word_and_lasts_until_the_next_tag():
    assert phrases("It costs $5 [urgent] so run. Now! [calm]Or <bright>not</bright> at all.") == [
        ("It costs $5", NEUTRAL),
        (" so run.", STYLES["urgent"]),
        (" Now!", STYLES["urgent"]),
        (" Or", STYLES["calm"]),
        (" not", STYLES["bright"]),
        (" at all.", NEUTRAL),
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"[]<>/ \n.5İ", "calm", "[calm]", "<bright>", "urg", "ent]", "kg", "word"])))
def test_cuts_change_nothing(pieces):
    text = "".join(pieces)
    assert phrases(pieces) == phrases(text) == phrases([text])
    assert "".join(written for written, _ in phrases(text)).strip() == without_tags(text).strip()


def test_a_style_works_on_top_of_the_controls_within_their_limits():
    assert Controls(pace=0.25, pitch=3, liveliness=2).styled(STYLES["calm"]) == Controls(0.25, 2, 1.4)
    with pytest.raises(MindpaceError, match="pitch must be from -6 to 6, not nan"):
        Controls(pitch=float("nan"))
