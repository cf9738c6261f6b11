import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.formulation.evidence import CUES, Finding, parse

WHOLE = "<think>It drags.</think><reasons>[unnatural_pauses, atypical_timbre]</reasons><answer>Fake</answer>"


def test_the_published_form_is_read():
    assert parse(WHOLE) == Finding("It drags.", ("unnatural_pauses", "atypical_timbre"), True)
    assert (len(CUES), CUES[8]) == (14, "atypical_timbre")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("It drags.", " \n"),
        ("It drags.", "<answer>Real</answer>"),
        ("Fake", "Real"),
        ("Fake", "Fake or Real"),
        ("atypical_timbre", "odd_timbre"),
        ("atypical_timbre", "unnatural_pauses"),
        ("atypical_timbre", ""),
        ("</answer>", "</answer><answer>Real</answer>"),
        ("<think>", "Real. <think>"),
    ],
)
def test_anything_doubtful_is_no_finding(old, new):
    assert parse(WHOLE.replace(old, new)) is None


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("ab .,[]é", min_size=1).filter(str.strip), st.lists(st.sampled_from(CUES), unique=True), st.booleans())
def test_a_finding_survives_writing_and_no_part_of_it_is_one(thought, cues, fake):
    finding = Finding(" ".join(thought.split()), tuple(cues) if fake else (), fake)
    text = f"<think>\n{thought}\n</think>\n{finding.conclusion}"
    assert parse(text) == finding
    assert not any(parse(text[:end]) for end in range(len(text)))
