"""`mindpace serve`: claim the port, load the models, and serve."""

import gc
import socket
import sys

import uvicorn
from starlette.applications import Starlette

from mindpace.core.protocol import MAX_FRAME_BYTES
from mindpace.errors import MindpaceError
from mindpace.runtime.app import create_app
from mindpace.runtime.brains import load_brains
from mindpace.runtime.config import Config
from mindpace.runtime.telemetry import recorder


def serve(config: Config) -> None:
    # First what can fail at once. Requests that come early wait in the socket's backlog until the models are warm.
    with listen(config.host, config.port) as listener, recorder(config) as record:
        server = http_server(create_app(config, load_brains(config), record))
        gc.freeze()  # Otherwise each full collection walks the libraries' objects, and holds up a reply.
        sys.setswitchinterval(0.001)  # The engine's Python should never keep the event loop waiting for 5 ms.
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        print(f"mindpace is ready: open http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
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


def http_server(app: Starlette) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            ws="websockets-sansio",
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,
            log_level="warning",
            timeout_graceful_shutdown=2,
        )
    )
