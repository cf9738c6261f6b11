import json

import pytest

from mindpace.core.tools import Tool, ToolCall
from mindpace.training.evaluation.scoring import Reply, calls_needlessly, is_right, stated_number
from mindpace.training.rows import Call, Row, Turn

QUESTION = Turn(role="user", content="I buy 3 teas at four dollars and a 13 dollar cake. What do I pay?")
TOOLS = (Tool(name="find"),)


def row(**fields):
    return Row(messages=(QUESTION,), **fields)


@pytest.mark.parametrize(
    "answer, text, right",
    [
        ("25", "Start with the teas. You pay 25 dollars.", True),
        ("25", "That is twenty-five dollars!", True),
        ("25", "You pay $25.00 for the 3 teas and the cake.", True),
        ("25", "The teas are 12, so with the cake it is 25.", True),
        ("25", "Teas: 3 x 4 = 12\nTotal: 12 + 13 = 25\n\n**", True),
        ("25", "It is 25 dols. in all.", True),
        ("25", "It is 25. No, it is 26.", False),
        ("25", "It is 25. Enjoy!", False),
        ("25", "It is 24, 25 or 26.", False),
        ("25", "25 - 12 = 13", False),
        ("25", "It is 125, or 2.5.", False),
        ("25", "It is -25.", False),
        ("25", "", False),
        ("1,200", "It is twelve hundred.", True),
        ("13", "Of the 25, the cake is 13.", True),
        ("13", "It is 13, 4 or 3.", False),
        ("1", "Of the 3 teas, one is left.", True),
        ("1", "The last one makes 7.", False),
    ],
)
def test_a_number_is_read_from_the_last_sentence(answer, text, right):
    assert is_right(row(answer=answer), Reply(text)) is right


@pytest.mark.parametrize(
    "text, rest",
    [
        ("Is it 25? It is 25 for 3 teas.", "25 for 3 teas."),
        ("So 12 and 13. You pay twenty five dollars.", "twenty five dollars."),
        ("You pay $25.", "$25."),
        ("12+13=25", "25"),
    ],
)
def test_finds_where_the_number_starts(text, rest):
    assert text[stated_number(row(answer="25"), text).start :] == rest


@pytest.mark.parametrize(
    "text, right",
    [
        ("It is Dark Red.", True),
        ("Red or blue? I say dark red. Thanks!", True),
        ("It is red.", False),
        ("Dark red or blue.", False),
        ("It is darkened.", False),
    ],
)
def test_one_choice_must_be_named_alone(text, right):
    assert is_right(row(answer="dark red", choices=("red", "dark red", "blue")), Reply(text)) is right


@pytest.mark.parametrize(
    "text, right",
    [("It was BRONTË's.", True), ("Currer Bell did. Yes.", True), ("A brontosaurus.", False), ("Currer.", False)],
)
def test_accepted_words_count_whole_and_anywhere(text, right):
    assert is_right(row(answer="Bronte", accepted=("Currer Bell",)), Reply(text)) is right


@pytest.mark.parametrize(
    "calls, right",
    [
        ([("find", {"what": "the Red Keys", "count": 1.0})], True),
        ([("find", {"what": "keys", "count": 1})], False),
        ([("find", {"what": "red keys", "count": True})], False),
        ([("find", {"what": "red keys"})], False),
        ([("find", {"what": "red keys", "count": 1, "loud": True})], False),
        ([("seek", {"what": "red keys", "count": 1})], False),
        ([("find", {"what": "red keys", "count": 1})] * 2, False),
        ([], False),
    ],
)
def test_a_call_needs_its_name_and_all_arguments(calls, right):
    expected = Turn(role="assistant", call=Call(name="find", arguments={"what": "red keys", "count": 1}))
    request = Row(messages=(QUESTION, expected), tools=TOOLS)
    reply = Reply(calls=tuple(ToolCall(name, json.dumps(arguments)) for name, arguments in calls))
    assert (is_right(request, reply), calls_needlessly(request, reply)) == (right, None)


def test_an_ordinary_turn_needs_words_and_no_call():
    replies = Reply("Hello."), Reply("Hello.", calls=(ToolCall("find", "{}"),)), Reply()
    assert [is_right(row(tools=TOOLS), reply) for reply in replies] == [True, False, False]
    assert [calls_needlessly(row(tools=TOOLS), reply) for reply in replies] == [False, True, False]


def test_an_unfinished_reply_is_wrong_and_a_row_without_truth_is_not_scored():
    assert is_right(row(answer="25"), Reply("It is 25", cut_short=True)) is False
    assert is_right(row(answer="25"), Reply("It is 25.", failure="gone")) is False
    assert is_right(row(), Reply("Hello.")) is None
