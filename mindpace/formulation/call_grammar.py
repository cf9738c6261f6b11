"""The grammar of a tool call, from the tools' JSON Schemas, in llguidance's dialect of Lark."""

import copy
import json
from collections.abc import Iterator, Sequence
from typing import Any

from mindpace.core.tools import Tool

Schema = dict[str, Any]

SPELLING = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
FORMATS = ("date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri")

_NAMED_PARTS = ("properties", "patternProperties", "$defs", "definitions")
_PARTS = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf")
_ALWAYS_TRUE = {"uniqueItems": False, "propertyNames": {"type": "string"}}
_CONTENT = {"properties", "patternProperties", "additionalProperties", "$ref", "allOf", "anyOf", "oneOf"}


def call_grammar(tools: Sequence[Tool]) -> str:
    """Each schema is a document of its own there, so its references stay within it."""
    lines = ["start: " + " | ".join(f"call_{index}" for index in range(len(tools)))]
    for index, tool in enumerate(tools):
        opening = json.dumps(f'{{"name": {json.dumps(tool.name)}, "arguments": ')
        lines.append(f'call_{index}: {opening} arguments_{index} "}}"')
        lines.append(f"arguments_{index}: %json {json.dumps(tightened(tool.parameters))}")
    return "\n".join(lines)


def tightened(parameters: Schema) -> Schema:
    """Whatever fits the result fits the original."""
    root = copy.deepcopy(parameters) | {"type": "object", "x-guidance": SPELLING}
    if not _CONTENT & set(root):
        root["properties"] = {}
    schemas = list(walk(root))
    closable = not any(map(_merges_properties, schemas))
    for schema in schemas:
        if schema.get("format") not in FORMATS:  # Any other is a remark.
            schema.pop("format", None)
        for keyword, value in _ALWAYS_TRUE.items():
            if schema.get(keyword) == value:
                del schema[keyword]
        if closable:
            _close(schema)
    return root


def _close(schema: Schema) -> None:
    """JSON Schema admits any further property unless told otherwise, but no function expects one."""
    properties, required = schema.get("properties"), schema.get("required", [])
    if isinstance(properties, dict) and isinstance(required, list) and "additionalProperties" not in schema:
        schema["properties"] = properties | {str(name): True for name in required if str(name) not in properties}
        schema["additionalProperties"] = False


def _merges_properties(schema: Schema) -> bool:
    """Whether one object gets its properties from several schemas. Closing each would shut out the others'."""
    choices = [*_parts(schema, "anyOf"), *_parts(schema, "oneOf")]
    sources = [bool(_CONTENT & set(part)) for part in _parts(schema, "allOf")]
    sources += ["properties" in schema, "$ref" in schema, any(_CONTENT & set(choice) for choice in choices)]
    return sum(sources) > 1


def walk(schema: Schema) -> Iterator[Schema]:
    yield schema
    for keyword in (*_NAMED_PARTS, *_PARTS):
        for part in _parts(schema, keyword):
            yield from walk(part)


def _parts(schema: Schema, keyword: str) -> list[Schema]:
    """What is malformed is passed over here, and left for llguidance to name."""
    value = schema.get(keyword)
    if keyword in _NAMED_PARTS and isinstance(value, dict):
        value = list(value.values())
    return [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, dict)]
