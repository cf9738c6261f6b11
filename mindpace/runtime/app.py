"""The web application: the Realtime socket, client secrets, the health check, the metrics and the page."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from mindpace.core.conversation import new_id
from mindpace.core.protocol import MAX_REQUEST_BYTES, Expiry, parse_secret_request
from mindpace.core.record import TurnRecord
from mindpace.core.settings import Extras, Settings
from mindpace.errors import ProtocolError
from mindpace.runtime.access import Access, Refusal
from mindpace.runtime.brains import Brains
from mindpace.runtime.call import Call
from mindpace.runtime.client_secrets import Grant
from mindpace.runtime.config import Config
from mindpace.runtime.connection import Connection
from mindpace.runtime.engine import Engine
from mindpace.runtime.metrics import Metrics
from mindpace.runtime.occupancy import Occupancy
from mindpace.runtime.outbox import error_json
from mindpace.runtime.session import changed, session_json
from mindpace.runtime.slot import Slot

PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


class Page(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update({"Content-Security-Policy": PAGE_POLICY, "Cache-Control": "no-cache"})
        return response


class Service:
    """What the routes of one server share."""

    def __init__(self, config: Config, brains: Brains, record: Callable[[TurnRecord], None]) -> None:
        self.occupancy = Occupancy(config)
        self._config = config
        self._brains = brains
        self._keep = record
        self._engine = Engine()
        self._access = Access(config)
        self._metrics = Metrics(self.occupancy)

    @contextlib.asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        thread = threading.Thread(target=self._engine.run, name="engine", daemon=True)
        thread.start()
        yield
        self._engine.stop()
        await asyncio.to_thread(thread.join, self._config.stall_seconds)

    async def realtime(self, socket: WebSocket) -> None:
        granted = self._access.check_caller(socket)
        with self.occupancy.place():
            settings = self._defaults(socket).updated(granted)
            await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
            call = Call(settings, Slot(self._engine, self._brains, self._config))
            ending = await Connection(socket, call, self._config.idle_seconds).converse(self._record)
            self._metrics.calls_ended.labels(ending).inc()

    async def client_secret(self, request: Request) -> Response:
        self._access.check_owner(request)
        defaults = self._defaults(request)
        try:
            asked = parse_secret_request(await request.body())
            settings = await changed(defaults, asked.session or {}, "session", self._brains)
            differing = {name for name, value in settings if value != getattr(defaults, name)}
            expires_at = int(time.time()) + (asked.expires_after or Expiry()).seconds
            value = self._access.secrets.issue(
                Grant(expires_at=expires_at, session=settings.model_dump(include=differing))
            )
        except ProtocolError as error:
            return JSONResponse({"error": error_json(error)}, HTTPStatus.BAD_REQUEST)
        secret = {"value": value, "expires_at": expires_at, "session": session_json(new_id("sess"), settings)}
        return JSONResponse(secret, headers={"Cache-Control": "no-store"})

    async def health(self, _: Request) -> Response:
        status = self.occupancy.status
        # A full server is a sound one, which a failing check would get restarted.
        code = HTTPStatus.SERVICE_UNAVAILABLE if status == "draining" else HTTPStatus.OK
        return JSONResponse({"status": status, "needs_key": self._config.api_key is not None}, code)

    async def metrics(self, request: Request) -> Response:
        self._access.check_scraper(request)
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def refuse(self, _: HTTPConnection, refusal: Exception) -> Response:
        assert isinstance(refusal, Refusal)
        self._metrics.refusals.labels(refusal.code).inc()
        return refusal.response

    def _defaults(self, request: HTTPConnection) -> Settings:
        return Settings(
            model=request.query_params.get("model", "mindpace")[:200],
            instructions=self._config.instructions,
            mindpace=Extras(think=self._brains.think_mode(self._config.think)),
        )

    def _record(self, turn: TurnRecord) -> None:
        self._metrics.observe(turn)
        self._keep(turn)


def create_app(config: Config, brains: Brains, record: Callable[[TurnRecord], None]) -> Starlette:
    """Whoever runs it drains it through `state.occupancy`."""
    service = Service(config, brains, record)
    routes = [
        Route("/health", service.health),
        Route("/metrics", service.metrics),
        Route("/v1/realtime/client_secrets", service.client_secret, methods=["POST"], max_body_size=MAX_REQUEST_BYTES),
        WebSocketRoute("/v1/realtime", service.realtime),
        WebSocketRoute("/{path:path}", _nowhere),
        Mount("/", Page(directory=str(files("mindpace") / "clients" / "page"), html=True)),
    ]
    app = Starlette(routes=routes, lifespan=service.lifespan, exception_handlers={Refusal: service.refuse})
    app.state.occupancy = service.occupancy
    return app


async def _nowhere(socket: WebSocket) -> None:
    await socket.send_denial_response(Response("The socket is at /v1/realtime.", 404))
