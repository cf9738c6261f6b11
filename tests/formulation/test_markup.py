from typing import Literal

import pytest
from pydantic import BaseModel, Field
from transformers.utils.chat_template_utils import render_jinja_template

from mindpace.core.tools import Tool
from mindpace.formulation.markup import HOW_TO_CALL, Lead, with_tools
from mindpace.formulation.merge import TOOLS_TEMPLATE
from tests.scripted import byte_chat

EXPORTED = {
    "chat_template": TOOLS_TEMPLATE.read_text().replace("HOW_TO_CALL", HOW_TO_CALL) + "{{ messages[0].content }}"
}


class Stop(BaseModel):
    town: str
    then: "Stop | None" = None


class Trip(BaseModel):
    first: Stop
    seats: int = Field(description="How many")
    speed: Literal["slow", "fast"] | None = None
    bags: list[float] = []


def test_tools_are_listed_as_signatures():
    tools = [Tool(name="plan", description="Plan a trip.", parameters=Trip.model_json_schema()), Tool(name="stop")]
    assert with_tools("Be brief.", tools).splitlines() == [
        "Be brief.",
        HOW_TO_CALL,
        'plan(first: {town: string, then?: Stop}, seats: integer "How many", speed?: slow|fast, bags?: number[]) '
        "Plan a trip.",
        "stop()",
    ]
    assert with_tools("Be brief.", []) == "Be brief."


@pytest.mark.parametrize("odd", [None, True, 3, "a", [], [None, 1, []], {}, {"a": None}], ids=repr)
def test_a_keyword_of_any_type_renders(odd):
    keywords = "$defs definitions properties required $ref anyOf oneOf enum const items type description"
    for keyword in keywords.split():
        fields = {"a": {keyword: odd}, "b": {"$ref": "#/$defs/b"}}
        tool = Tool(name="odd", parameters={"properties": fields, keyword: odd, "type": "object"})
        assert with_tools("", [tool]).splitlines()[1].startswith("odd(a?: " if keyword != "properties" else "odd(")
        served = render_jinja_template(
            [[{"role": "user", "content": ""}]], [{"function": tool.model_dump()}], **EXPORTED
        )
        assert served[0] == [with_tools("", [tool])]


def test_a_lead_is_the_same_in_text_and_in_tokens_and_holds_no_control_token():
    chat, lead = byte_chat(), Lead("One <|end|>.\n", False, "So")
    assert lead.text == chat.tokenizer.decode(lead.tokens(chat)) == "<think>\nOne <|end|>.\n...\n</think>\nSo"
