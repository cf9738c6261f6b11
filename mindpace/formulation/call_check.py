"""Holds a server's call to the rules that a local model writes under, but with its properties in any order."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend
from llguidance import LLMatcher, LLTokenizer
from referencing import Registry

from mindpace.core.tools import Tool
from mindpace.formulation.call_grammar import Schema, tightened, walk

Faults = Iterator[ValidationError]


def misfit(tool: Tool, arguments: object) -> str | None:
    """Why the arguments do not fit the tool, if they do not."""
    schema = tightened(tool.parameters)
    for part in list(walk(schema)):
        _modernise(part)
    # Python's regular expressions are another dialect, so the keywords that use one go to llguidance.
    keywords = {"pattern": _text, "format": _text, "patternProperties": _matching, "additionalProperties": _others}
    kind = extend(Draft202012Validator, keywords)
    # With a registry of its own, the validator fetches no reference from the network.
    fault = next(kind(schema, registry=Registry()).iter_errors(arguments), None)
    return str(fault.message) if fault else None


def _modernise(schema: Schema) -> None:
    """The grammar takes the spellings of every draft, whichever one the schema names."""
    schema.pop("$schema", None)
    if not isinstance(schema.get("$id"), str):
        schema.pop("$id", None)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", True)
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)


def _text(_validator: Any, _rule: str, value: object, schema: Schema) -> Faults:
    for keyword in ("pattern", "format"):
        if isinstance(value, str) and keyword in schema and not _fits(value, keyword, schema[keyword]):
            yield ValidationError(f"{value!r} does not have the {keyword} {schema[keyword]!r}")


def _matching(validator: Any, rules: Schema, value: object, _schema: Schema) -> Faults:
    for name, field in value.items() if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if _fits(name, "pattern", pattern):
                yield from validator.descend(field, rule)


def _others(validator: Any, rule: Schema | bool, value: object, schema: Schema) -> Faults:
    listed, patterns = schema.get("properties") or {}, schema.get("patternProperties") or {}
    for name, field in value.items() if isinstance(value, dict) else ():
        if name in listed or any(_fits(name, "pattern", pattern) for pattern in patterns):
            continue
        if rule is False:
            yield ValidationError(f"it has no property {name!r}")
        else:
            yield from validator.descend(field, rule)


def _fits(text: str, keyword: str, rule: str) -> bool:
    matcher = _matcher(json.dumps({"type": "string", keyword: rule})).deep_copy()
    spelled = json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")  # As the grammar spells it.
    return matcher.consume_tokens(list(spelled.encode())) and matcher.is_accepting()


@lru_cache(64)
def _matcher(schema: str) -> LLMatcher:
    return LLMatcher(LLTokenizer("byte"), f"start: %json {schema}", log_level=0)
