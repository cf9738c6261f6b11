"""The web application: the Realtime socket, the health check and the page."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket, WebSocketDisconnect

from mindpace.core.record import TurnRecord
from mindpace.core.settings import Extras, Settings
from mindpace.runtime.access import refusal
from mindpace.runtime.brains import Brains
from mindpace.runtime.call import Call
from mindpace.runtime.config import Config
from mindpace.runtime.engine import Engine
from mindpace.runtime.session import Session
from mindpace.runtime.slot import Slot

PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


class Page(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update({"Content-Security-Policy": PAGE_POLICY, "Cache-Control": "no-cache"})
        return response


def create_app(config: Config, brains: Brains, record: Callable[[TurnRecord], None]) -> Starlette:
    engine = Engine()
    calls = 0

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        thread = threading.Thread(target=engine.run, name="engine", daemon=True)
        thread.start()
        yield
        engine.stop()
        await asyncio.to_thread(thread.join, config.stall_seconds)

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok", "needs_key": config.api_key is not None})

    async def realtime(socket: WebSocket) -> None:
        nonlocal calls
        if denial := refusal(socket, config, calls):
            return await socket.send_denial_response(denial)
        calls += 1
        try:
            await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
            settings = Settings(
                model=socket.query_params.get("model", "mindpace")[:200],
                instructions=config.instructions,
                mindpace=Extras(think=brains.think_mode(config.think)),
            )
            await _converse(socket, Call(settings, Slot(engine, brains, config)), record)
        finally:
            calls -= 1

    async def nowhere(socket: WebSocket) -> None:
        await socket.send_denial_response(Response("The socket is at /v1/realtime.", 404))

    page = Page(directory=str(files("mindpace") / "clients" / "page"), html=True)
    routes = [
        Route("/health", health),
        WebSocketRoute("/v1/realtime", realtime),
        WebSocketRoute("/{path:path}", nowhere),
        Mount("/", page),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


async def _converse(socket: WebSocket, call: Call, record: Callable[[TurnRecord], None]) -> None:
    """Until the client hangs up, or falls too far behind in reading."""
    session = Session(call, record)

    async def read() -> None:
        while (message := await socket.receive())["type"] == "websocket.receive":
            await session.receive(message["bytes"] if message.get("text") is None else message["text"])

    async def write() -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # The latter: the transport has closed.
            await call.outbox.drain_into(socket.send_text)

    tasks = [asyncio.create_task(work) for work in (read(), write(), call.outbox.overflowed.wait())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        session.close()
