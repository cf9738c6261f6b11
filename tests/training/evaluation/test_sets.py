"""The built-in test sets stay apart from what the shipped model is trained on."""

import json
import re
from collections import Counter

import pytest

from mindpace.core.numbers import numbers
from mindpace.training.evaluation.questions import SETS, asked, read_questions
from mindpace.training.evaluation.scoring import Reply, is_right
from mindpace.training.pace.wordings import lines_of


def runs(text, length):
    """Runs of words, in which all numbers and a template's blanks are alike."""
    words = re.findall(r"[a-z']+|#", re.sub(r"\{[^}]*\}|\d+", "#", text.lower()))
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}


def test_each_set_has_its_rows():
    assert {name: Counter(row.task for row in read_questions(name)) for name in SETS} == {
        "problems": {"two-step": 129, "three-step": 81},
        "tools": {"call": 70, "no-call": 70},
        "conversation": {"facts": 80, "context": 20},
    }


def test_a_problem_is_short_and_cannot_be_solved_by_repeating_it():
    for row in read_questions("problems"):
        text = row.messages[0].content
        assert 15 <= len(text.split()) <= 30
        assert int(row.answer) not in numbers(text)
        assert is_right(row, Reply(f"It is {row.answer}."))


def test_no_tool_is_one_from_training():
    trained = {json.loads(line)["name"] for line in lines_of("tools")}
    tested = {tool.name for row in read_questions("tools") for tool in row.tools}
    assert len(trained) > 100 and len(tested) == 31
    assert not trained & tested


@pytest.mark.parametrize("name", SETS)
def test_no_question_is_near_a_training_text(name):
    texts = {part for line in lines_of("") for part in re.split(r'[|"]', line)}
    pairs, long_runs = [runs(text, 2) for text in texts], set().union(*(runs(text, 8) for text in texts))
    near = []
    for row in read_questions(name):
        text = asked(row)[-1].content
        own = runs(text, 2)
        if runs(text, 8) & long_runs or any(2 * len(own & other) >= len(own | other) for other in pairs if own & other):
            near.append(row.id)
    assert not near
