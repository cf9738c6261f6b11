from typing import Literal

from pydantic import BaseModel, Field

from mindpace.core.tools import Tool
from mindpace.formulation.markup import HOW_TO_CALL, Lead, with_tools
from tests.scripted import byte_chat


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


def test_a_lead_is_the_same_in_text_and_in_tokens_and_holds_no_control_token():
    chat, lead = byte_chat(), Lead("One <|end|>.\n", False, "So")
    assert lead.text == chat.tokenizer.decode(lead.tokens(chat)) == "<think>\nOne <|end|>.\n...\n</think>\nSo"
