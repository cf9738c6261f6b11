"""`mindpace serve`: claim the port, load the models, and serve until drained."""

import gc
import signal
import socket
import ssl
import sys
from types import FrameType

import uvicorn
from starlette.applications import Starlette

from mindpace.core.protocol import MAX_FRAME_BYTES
from mindpace.errors import MindpaceError
from mindpace.runtime.app import create_app
from mindpace.runtime.brains import load_brains
from mindpace.runtime.config import Config
from mindpace.runtime.occupancy import Occupancy
from mindpace.runtime.telemetry import recorder
from mindpace.runtime.tls import tls_context
from mindpace.runtime.websocket import BoundedWebSocket

PONG_SECONDS = 60  # A pong waits behind whatever audio the client has sent ahead.


def serve(config: Config) -> None:
    # First what can fail at once. Requests that come early wait in the socket's backlog until the models are warm.
    tls = tls_context(config)
    with listen(config.host, config.port) as listener, recorder(config) as record:
        server = http_server(create_app(config, load_brains(config), record), tls)
        gc.freeze()  # Otherwise each full collection walks the libraries' objects, and holds up a reply.
        sys.setswitchinterval(0.001)  # The engine's Python should never keep the event loop waiting for 5 ms.
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        scheme = "https" if tls else "http"
        print(f"mindpace is ready: open {scheme}://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        server.run(sockets=[listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise MindpaceError(f"cannot listen on {host} port {port}: {reason}") from error
    # Calls inherit this. Without it, a small frame can wait 40 ms for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class DrainingServer(uvicorn.Server):
    """The first SIGTERM lets calls end. A second one, or Ctrl-C, ends them."""

    def __init__(self, config: uvicorn.Config, occupancy: Occupancy) -> None:
        super().__init__(config)
        self._occupancy = occupancy

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGTERM and self._occupancy.status != "draining":
            self._occupancy.drain()
        else:
            super().handle_exit(sig, frame)

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._occupancy.drained


def http_server(app: Starlette, tls: ssl.SSLContext | None = None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws=BoundedWebSocket,
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,
        ws_ping_timeout=PONG_SECONDS,
        ssl_context_factory=None if tls is None else lambda *_: tls,
        log_level="warning",
        timeout_graceful_shutdown=2,
    )
    return DrainingServer(config, app.state.occupancy)
