import contextlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.core import protocol
from mindpace.core.conversation import MAX_CHARACTERS, MAX_ITEMS, Conversation, Item
from mindpace.core.settings import Settings
from mindpace.errors import ProtocolError

KEYS = "type audio input output format rate turn_detection item content text role id session response voice speed"
NAMES = ["realtime", "message", "user", "input_text", "audio/pcm", "server_vad", "item_reference", "AAAA"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.sampled_from(NAMES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)
OBJECTS = st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=4)
DEFAULTS = Settings(model="m", instructions="")


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(sorted(protocol._EVENTS)), OBJECTS)
def test_any_event_is_parsed_or_refused_with_a_reason(kind, fields):
    try:
        assert protocol.parse(json.dumps({**fields, "type": kind})).type == kind
    except ProtocolError as error:
        assert 10 < len(str(error)) < 600


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.dictionaries(st.sampled_from(["input", "output"]), OBJECTS))
def test_any_update_is_refused_or_gives_settings_that_can_be_sent_back(audio):
    with contextlib.suppress(ProtocolError):
        with protocol.explained("session"):
            updated = DEFAULTS.updated({"audio": audio})
        assert DEFAULTS.updated(updated.model_dump()) == updated


def test_changing_a_format_drops_the_old_ones_rate():
    updated = DEFAULTS.updated({"audio": {"output": {"format": {"type": "audio/pcmu"}}}})
    assert updated.audio.output.format.model_dump() == {"type": "audio/pcmu"}


def test_a_full_conversation_drops_its_oldest_item():
    conversation = Conversation()
    for number in range(MAX_ITEMS + 1):
        conversation.add(Item(str(number), "user", "hi"))
    assert [item.id for item in conversation.items] == [str(number) for number in range(1, MAX_ITEMS + 1)]


def test_a_conversation_of_long_items_is_full_sooner():
    conversation = Conversation()
    for number in range(100):
        conversation.add(Item(str(number), "user", "x" * (MAX_CHARACTERS // 40)))
    assert [item.id for item in conversation.items] == [str(number) for number in range(60, 100)]


def test_a_null_means_the_default_whatever_came_before():
    manual = DEFAULTS.updated({"audio": {"input": {"turn_detection": None}}})
    updated = manual.updated({"audio": {"input": {"turn_detection": {"type": "server_vad", "threshold": None}}}})
    assert updated.audio.input.turn_detection.threshold == 0.5
