import pytest

from mindpace.core.conversation import NO_RESULT, Item, messages
from mindpace.core.tools import ToolCall


def item(name):
    """U1 is the caller and A1 a reply; c1 is a call and r1 its result."""
    if name[0] == "c":
        return Item(name, "assistant", "", call=ToolCall(name, "{}", name[1]))
    if name[0] == "r":
        return Item(name, "tool", name, answers=name[1])
    return Item(name, "user" if name[0] == "U" else "assistant", name)


@pytest.mark.parametrize(
    ("items", "read"),
    [
        ("U1 A1 c1 r1 A2", "U1 A1 c1 r1 A2"),
        ("U1 c1 U2", "U1 c1 ? U2"),
        ("U1 c1 U2 r1", "U1 c1 r1 U2"),
        ("U1 c1 U2 A2 r1", "U1 U2 A2 c1 r1"),
        ("U1 c1 U2 A2 U3 r1 A3", "U1 U2 A2 c1 r1 U3 A3"),
        ("U1 c1 c2 c3 r2 r1", "U1 c1 r1 c2 r2 c3 ?"),
        ("r1 U1 c1", "U1 c1 r1"),
        ("U1 r1 A1", "U1 A1"),
    ],
)
def test_the_model_reads_each_call_once_with_its_result_beside_it(items, read):
    history = messages([*map(item, items.split())])
    assert " ".join(message.text or message.call.name for message in history) == read.replace("?", NO_RESULT)


def test_a_call_and_its_result_share_an_id_that_changes_when_the_result_comes():
    waiting = messages([item("c1")])
    call, result = messages([item("c1"), Item("r1", "tool", "", answers="1")])
    assert waiting[0].id == waiting[1].id != call.id == result.id
    assert (result.role, result.text, result.call) == ("tool", "", call.call)
