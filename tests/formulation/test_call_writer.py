import json
from datetime import date
from typing import Literal

import jsonschema
import numpy as np
import pytest
from pydantic import BaseModel, Field
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from mindpace.core.tools import Offer, Tool
from mindpace.errors import MindpaceError
from mindpace.formulation.call_writer import CallWriter, check_tools
from mindpace.formulation.chat import ChatFormat
from tests.scripted import TEMPLATE


class Place(BaseModel):
    street: str = Field(max_length=8)
    floor: int | None = Field(None, ge=-2, le=40)


class Car(BaseModel):
    kind: Literal["car"]
    seats: int


class Van(BaseModel):
    kind: Literal["van"]


class Ride(BaseModel):
    to: Place
    day: date
    vehicle: Car | Van = Field(discriminator="kind")
    stops: list[Place] = Field([], max_length=2)


class Tree(BaseModel):
    branches: list["Tree"] = Field(max_length=2)


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


TEXT = {"type": "string"}
SCHEMAS = {
    "get_weather": fields("city", city=TEXT, unit={"enum": ["celsius", "fahrenheit"]}, days={"type": "integer"}),
    "get_time": {},
    "ride": Ride.model_json_schema(),
    "tree": Tree.model_json_schema(),
    "same_names": fields("to", to={"$ref": "#/$defs/Place"}) | {"$defs": {"Place": {"type": "boolean"}}},
    "remarks": fields(
        "code",
        "format",
        code={"type": "string", "pattern": "^[A-Z]{2}[0-9]$", "format": "postcode", "title": "Code", "default": None},
        format={"type": ["number", "null"], "minimum": 0.5, "exclusiveMaximum": 2, "nullable": True},
        tags={"type": "array", "items": {"const": "é"}, "uniqueItems": False},
    )
    | {"strict": True, "x-guidance": {"whitespace_flexible": True}},
    "merged": {"allOf": [fields("a", a={"type": "boolean"}), fields("b", b={"type": "null"})]},
    "unlisted": fields("a"),
    "open": fields() | {"additionalProperties": {"type": "integer"}},
    "spelled": fields("tag", tag={"const": "a<|end|>b"}),
}
TOOLS = tuple(Tool(name=name, parameters=schema) for name, schema in SCHEMAS.items())


def spelled(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


CALLS = [
    spelled("get_weather", city="Paris"),
    spelled("get_weather", city='São "Paulo", "arguments": ', days=12),
    spelled("get_weather", city="<|end|>", unit="fahrenheit", days=-3),
    spelled("get_time"),
    spelled("ride", to={"street": "Mill Rd", "floor": None}, day="2030-02-28", vehicle={"kind": "van"}),
    spelled("tree", branches=[{"branches": []}, {"branches": [{"branches": []}]}]),
    spelled("merged", a=True, b=None),
    spelled("open", anything=1),
    spelled("spelled", tag="a<|end|>b"),
]


@pytest.fixture(scope="module")
def chat():
    """As in real vocabularies, tokens such as `"}}` cross from one part of the JSON to the next."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=["<|start|>", "<|end|>"], initial_alphabet=alphabet)
    tokenizer.train_from_iterator(CALLS, trainer)
    return ChatFormat(json.loads(tokenizer.to_str()), TEMPLATE, {})


def write(chat, offer, logits_after):
    writer, tokens, passes = CallWriter(chat, offer), [], 0
    while writer.result is None and passes < 200:
        tokens += writer.choose(logits_after(tokens))
        passes += 1
    return writer.result, tokens, passes


def following(chat, text):
    wanted = chat.encode(text)
    return lambda tokens: np.eye(chat.tokenizer.get_vocab_size(), dtype=np.float32)[wanted[len(tokens)]]


@pytest.mark.parametrize("tool", TOOLS, ids=SCHEMAS)
def test_with_random_logits_every_call_fits_its_schema(chat, tool):
    random, size = np.random.default_rng(0), chat.tokenizer.get_vocab_size()
    # Control tokens are always the likeliest, and closing marks likely enough for calls to end. Logits may be padded.
    bias = np.array([1.5 * bool(set(chat.tokenizer.decode([token])) & set('"]}')) for token in range(size + 7)])
    bias[[0, 1, size, size + 6]] = 100
    finished = 0
    for _ in range(25):
        call, tokens, _ = write(chat, Offer(TOOLS, (tool.name,)), lambda _: random.normal(bias).astype(np.float32))
        assert 1 < min(tokens) <= max(tokens) < size
        if call:
            finished += 1
            assert chat.tokenizer.decode(tokens) == f'{{"name": "{tool.name}", "arguments": {call.arguments}}}'
            jsonschema.validate(json.loads(call.arguments), tool.parameters)
    assert finished >= 15


@pytest.mark.parametrize("text", CALLS)
def test_a_call_comes_out_in_the_tokens_of_training_with_fewer_passes(chat, text):
    call, tokens, passes = write(chat, Offer(TOOLS), following(chat, text))
    assert tokens == chat.encode(text)
    assert spelled(call.name, **json.loads(call.arguments)) == text
    assert passes < len(tokens) - 3


def test_a_property_that_the_schema_does_not_list_cannot_be_written(chat):
    wanted = spelled("get_weather", city="Paris", anything=1)
    call, _, _ = write(chat, Offer(TOOLS), following(chat, wanted + " }" * 200))
    assert call.arguments.startswith('{"city": "Paris", "')
    assert set(json.loads(call.arguments)) <= {"city", "unit", "days"}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"type": "array", "contains": TEXT}, "contains"),
        ({"if": TEXT, "then": TEXT}, '"if"'),
        ({"type": "text"}, "Invalid type: text"),
        ({"type": "string", "pattern": "(?=a)"}, "look-ahead"),
        ({"type": "integer", "minimum": 3, "maximum": 1}, "unsatisfiable"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf constraints are not supported$"),
        ({"$ref": "#/$defs/Place"}, "does not exist"),
        ({"properties": []}, "properties must be an object$"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused_by_name(chat, schema, cause):
    with pytest.raises(MindpaceError, match=f"^the parameters of 'odd' cannot be enforced: [^|\n]*{cause}"):
        check_tools(chat, [*TOOLS, Tool(name="odd", parameters=fields("a", a=schema))])
