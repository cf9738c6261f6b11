"""Python functions as tools for the model to call."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from mindpace.clients.events import Json
from mindpace.core.protocol import MAX_VALUES
from mindpace.core.settings import MAX_TEXT
from mindpace.errors import MindpaceError

ERROR_CHARACTERS = 2000
MAX_SEPARATORS = MAX_VALUES - 100  # The server counts those within a text too, and the event has a few of its own.


class Function:
    """Its type hints give the schema, and its docstring the description. It may be a coroutine function."""

    def __init__(self, function: Callable[..., object]) -> None:
        inner = function
        while isinstance(inner, partial):
            inner = inner.func
        self.name: str = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
        try:
            self._adapter: TypeAdapter[object] = TypeAdapter(_plain(function))  # type: ignore[arg-type]
            parameters = self._adapter.json_schema()
        except (PydanticUserError, NameError, ValueError) as error:
            raise MindpaceError(f"the parameters of {self.name} have no JSON Schema; use simpler types") from error
        description = inspect.getdoc(inner) or ""
        self.tool: Json = {"type": "function", "name": self.name, "description": description, "parameters": parameters}

    async def run(self, arguments: str) -> str:
        """A fault becomes the result, so that the model can tell the caller, and the call goes on."""
        try:
            result = await asyncio.to_thread(self._adapter.validate_json, arguments)  # Converts them, and calls it.
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            return _failure(f"{type(error).__name__}: {error}")
        try:
            output = as_output(result)
        except MindpaceError as error:
            return _failure(f"The function ran, but {error}")
        if len(output) > MAX_TEXT or sum(map(output.count, ",[{")) > MAX_SEPARATORS:
            return _failure(f"The function ran, but its result of {len(output)} characters is too large to send")
        return output


def as_output(result: object) -> str:
    try:
        return (result.encode() if isinstance(result, str) else to_json(result, fallback=str)).decode()
    except ValueError as error:
        raise MindpaceError(f"the result is neither text nor JSON: {error}") from error


def _failure(message: str) -> str:
    return as_output({"error": message[:ERROR_CHARACTERS].encode(errors="replace").decode()})


def _plain(function: Callable[..., object]) -> Callable[..., object]:
    """A partial or a callable object as a function. The model neither sees nor sets what a partial has bound."""
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    bound = function.keywords if isinstance(function, partial) else {}
    free = [each for each in inspect.signature(function, eval_str=True).parameters.values() if each.name not in bound]

    def plain(*arguments: object, **named: object) -> object:
        return function(*arguments, **named | bound)

    plain.__signature__ = inspect.Signature(free)  # type: ignore[attr-defined]
    plain.__annotations__ = {each.name: each.annotation for each in free if each.annotation is not each.empty}
    return plain
