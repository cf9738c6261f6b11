"""Python functions as tools for the model to call."""

import asyncio
import inspect
from collections.abc import Callable

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from mindpace.clients.events import Json
from mindpace.errors import MindpaceError


class Function:
    """Its type hints give the schema, and its docstring the description. It may be a coroutine function."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.name = function.__name__
        try:
            self._adapter: TypeAdapter[object] = TypeAdapter(function)  # type: ignore[arg-type]
            parameters = self._adapter.json_schema()
        except PydanticUserError as error:
            raise MindpaceError(f"the parameters of {self.name} have no JSON Schema; use simpler types") from error
        description = inspect.getdoc(function) or ""
        self.tool: Json = {"type": "function", "name": self.name, "description": description, "parameters": parameters}

    async def run(self, arguments: str) -> object:
        """A fault becomes the result, so that the model can tell the caller, and the call goes on."""
        try:
            result = await asyncio.to_thread(self._adapter.validate_json, arguments)  # Converts them, and calls it.
            return await result if inspect.isawaitable(result) else result
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}


def as_output(result: object) -> str:
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()
