"""A language model behind an OpenAI-compatible server, such as vLLM or llama.cpp. Its HTTP has a thread of its own."""

import asyncio
import base64
import importlib
import logging
import re
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import aclosing, asynccontextmanager

import httpx2

from mindpace.errors import BackendError, MindpaceError, StalledError
from mindpace.formulation.choices import Audio
from mindpace.formulation.decode import Source
from mindpace.formulation.question import Question
from mindpace.formulation.remote_request import HINTS, Json
from mindpace.formulation.remote_source import Arrival, RemoteSource
from mindpace.formulation.remote_stream import Stream, reason

log = logging.getLogger("mindpace")

KEPT_SECONDS = 300  # How long an idle connection stays open, if the server lets it.
ERROR_BYTES = 16_000
MESSAGE_CHARACTERS = 400
SHORT = 6  # A value with fewer characters turns up in other text by chance.

_SECRET_NAME = re.compile(r"key|token|secret|pass|auth|sig|code", re.IGNORECASE)


class RemoteServer:
    def __init__(
        self, url: str, model: str | None = None, key: str | None = None, timeout: float = 10, audio: Audio = "words"
    ) -> None:
        """`timeout` is the longest wait for a token. A server that is down only gets a warning: it may come up."""
        self._client, self._secrets = _client(url, (key or "").strip())
        self._model = model
        self._timeout = timeout
        self._audio = audio
        self._refused_hints: set[str] = set()
        if audio == "prompt_embeds":
            importlib.import_module("torch")  # Now, and not during the first reply.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="language-model-server", daemon=True)
        self._thread.start()
        self.greeted = asyncio.run_coroutine_threadsafe(self._greet(), self._loop)

    def source(self, question: Question, wake: Callable[[], None]) -> Source:
        return RemoteSource(self._send, question, self._audio, wake)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _send(self, request: Json, stream: Stream, deliver: Callable[[Arrival], None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(self._complete(request, stream, deliver), self._loop)

    async def _greet(self) -> None:
        """Opens a connection, and tells the operator of a fault before a caller meets it."""
        try:
            async with asyncio.timeout(self._timeout):
                await (self._client.get("models") if self._model else self._find_model())
        except Exception as error:
            log.warning("%s", self._explained(error))

    async def _hang_up(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._client.aclose()

    async def _complete(self, request: Json, stream: Stream, deliver: Callable[[Arrival], None]) -> None:
        """Cancelling it closes the connection, which is how these servers are told to stop."""
        try:
            async with asyncio.timeout(self._timeout) as patience, self._events(request) as events:
                async for event in events:
                    if stream.ended or event.data in ("", "[DONE]"):
                        continue
                    tokens = stream.tokens
                    for arrival in stream.read(event.data):
                        deliver(arrival)
                    if stream.tokens > tokens:  # Pings and empty frames are no progress.
                        patience.reschedule(self._loop.time() + self._timeout)
                    if stream.overran:
                        break
            if not stream.ended:
                raise BackendError("ended the stream before the reply was finished")
        except Exception as error:  # Whatever it is, the reply must hear of it.
            if not stream.ended:
                deliver(self._explained(error))

    @asynccontextmanager
    async def _events(self, request: Json) -> AsyncIterator[httpx2.EventSource]:
        request = request | {"model": self._model or await self._find_model()}
        while True:
            request = {name: value for name, value in request.items() if name not in self._refused_hints}
            async with aclosing(await self._post(request)) as response:
                if response.is_success:
                    yield httpx2.EventSource(response)
                    return
                refusal = await _refusal(response)
            hints = {hint for hint in HINTS if hint in request and hint in str(refusal)}
            if not hints or response.status_code not in (400, 422):
                raise refusal
            self._refused_hints |= hints

    async def _post(self, request: Json) -> httpx2.Response:
        post = self._client.build_request("POST", "chat/completions", json=request)
        try:
            return await self._client.send(post, stream=True)
        except (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            return await self._client.send(post, stream=True)  # The server may just have closed an idle connection.

    async def _find_model(self) -> str:
        response = await self._client.get("models")
        if not response.is_success:
            raise await _refusal(response)
        try:
            names = [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, KeyError, TypeError) as error:
            raise BackendError("gave no list of models: check --llm-url, or name one with --llm-model") from error
        if len(names) != 1:
            raise BackendError(f"has {len(names)} models, so --llm-model must name one: {', '.join(names)}")
        self._model = names[0]
        return names[0]

    def _explained(self, error: Exception) -> MindpaceError:
        """Callers read this, so it holds neither the server's address nor a secret that the server has echoed."""
        if isinstance(error, TimeoutError):
            return StalledError(f"the language model's server sent nothing new for {self._timeout:g} s")
        if isinstance(error, BackendError):
            cause = str(error)
        else:
            fault = "cannot be reached" if isinstance(error, httpx2.ConnectError) else "failed"
            cause = f"{fault}: {str(error) or type(error).__name__}"
        for secret in self._secrets:
            spelling = re.escape(secret)
            cause = re.sub(rf"(?<!\w){spelling}(?!\w)" if len(secret) < SHORT else spelling, "***", cause)
        return BackendError(f"the language model's server {' '.join(cause.split())}"[:MESSAGE_CHARACTERS])


def _client(url: str, key: str) -> tuple[httpx2.AsyncClient, list[str]]:
    """And the secrets that it sends, longest first."""
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL:
        raise MindpaceError("setting llm_url: it is not a URL like http://host:8001/v1") from None
    if not (key.isascii() and key.isprintable()):
        raise MindpaceError("setting llm_key: it may hold only printable ASCII characters")
    login = base64.b64encode(f"{address.username}:{address.password}".encode()).decode() if address.userinfo else ""
    if key and login:
        raise MindpaceError("setting llm_key: llm_url has a user name or password too, and only one can be sent")
    path = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    client = httpx2.AsyncClient(
        base_url=address.copy_with(userinfo=b"", path=path, query=None, fragment=None),
        params=address.params,
        headers={"Authorization": f"Bearer {key}" if key else f"Basic {login}"} if key or login else {},
        timeout=None,
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEPT_SECONDS),
    )
    values = [value for name, value in address.params.multi_items() if len(value) >= SHORT or _SECRET_NAME.search(name)]
    secrets = {key, login, address.password or address.username, *values} - {""}
    return client, sorted(secrets, key=len, reverse=True)


async def _refusal(response: httpx2.Response) -> BackendError:
    status = f"answered HTTP {response.status_code}"
    if response.status_code in (401, 403):  # Its own words may quote a part of the key.
        return BackendError(f"{status}: check --llm-key")
    start = await anext(response.aiter_bytes(ERROR_BYTES), b"")
    return BackendError(f"{status}: {reason(start.decode(errors='replace')) or response.reason_phrase}")
