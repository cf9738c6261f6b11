"""Who may open a call."""

import hmac
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.websockets import WebSocket

from mindpace.runtime.config import Config, is_loopback

KEY_SUBPROTOCOL = "openai-insecure-api-key."  # Browsers cannot set headers on a socket.


def refusal(socket: WebSocket, config: Config, calls: int) -> JSONResponse | None:
    if not _origin_allowed(socket, config):
        return _refuse(HTTPStatus.FORBIDDEN, "origin_not_allowed", "This page's origin needs --allow-origin.")
    if not _key_matches(socket, config):
        return _refuse(HTTPStatus.UNAUTHORIZED, "invalid_api_key", "The API key is missing or wrong.")
    if calls >= config.max_calls:
        return _refuse(HTTPStatus.SERVICE_UNAVAILABLE, "too_many_calls", "The server is full; try again shortly.")
    return None


def _origin_allowed(socket: WebSocket, config: Config) -> bool:
    origin = socket.headers.get("origin", "").lower()
    if not origin or origin in config.allow_origin:  # Only browsers name an origin.
        return True
    try:
        page = urlsplit(origin)
    except ValueError:
        return False
    # Any site can point its own name at 127.0.0.1, so without a key the name must be a loopback one.
    trusted_name = config.api_key is not None or is_loopback(page.hostname or "")
    return trusted_name and page.netloc == socket.headers.get("host", "").lower()


def _key_matches(socket: WebSocket, config: Config) -> bool:
    if config.api_key is None:
        return True
    scheme, _, bearer = socket.headers.get("authorization", "").partition(" ")
    offered = [bearer.strip()] if scheme.lower() == "bearer" else []
    offered += [name.removeprefix(KEY_SUBPROTOCOL) for name in socket.scope["subprotocols"]]
    return any(hmac.compare_digest(key.encode(), config.api_key.get_secret_value().encode()) for key in offered)


def _refuse(status: HTTPStatus, code: str, message: str) -> JSONResponse:
    return JSONResponse({"error": {"type": "invalid_request_error", "code": code, "message": message}}, status)
