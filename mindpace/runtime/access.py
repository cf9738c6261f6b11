"""Who may open a call, issue client secrets and read the metrics."""

import hmac
from http import HTTPStatus
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse

from mindpace.core.protocol import Json
from mindpace.runtime.client_secrets import PREFIX, ClientSecrets
from mindpace.runtime.config import Config, is_loopback

KEY_SUBPROTOCOL = "openai-insecure-api-key."  # Browsers cannot set headers on a socket.


class Refusal(Exception):
    """A call or request that is turned away."""

    def __init__(self, status: HTTPStatus, code: str, message: str, retry_seconds: int | None = None) -> None:
        self.code = code
        kind, headers = "invalid_request_error", {}
        if retry_seconds:
            kind, headers = "server_error", {"Retry-After": str(retry_seconds)}
            message += f" Try again in {retry_seconds} s."
        self.response = JSONResponse({"error": {"type": kind, "code": code, "message": message}}, status, headers)
        super().__init__(message)


class Access:
    """Each check raises `Refusal`."""

    def __init__(self, config: Config) -> None:
        self.secrets = ClientSecrets(config.api_key)
        self._config = config

    def check_caller(self, socket: HTTPConnection) -> Json:
        """Gives the settings that the caller's client secret holds, if it has one."""
        secret = next((key for key in _offered(socket) if key.startswith(PREFIX)), None)
        if secret is None or _holds(socket, self._config.api_key):
            self.check_owner(socket)
            return {}
        self._check_origin(socket)
        if (grant := self.secrets.read(secret)) is None:
            raise _unauthorised("The client secret is not one of this server's.")
        if grant.expired:
            raise _unauthorised("The client secret has expired.")
        return grant.session

    def check_owner(self, request: HTTPConnection) -> None:
        self._check_origin(request)
        if self._config.api_key and not _holds(request, self._config.api_key):
            raise _unauthorised("The API key is missing or wrong.")

    def check_scraper(self, request: HTTPConnection) -> None:
        keys = [key for key in (self._config.api_key, self._config.metrics_key) if key]
        if keys and not any(_holds(request, key) for key in keys):
            raise _unauthorised("The key for the metrics is missing or wrong.")

    def _check_origin(self, request: HTTPConnection) -> None:
        if not _origin_allowed(request, self._config):
            raise Refusal(HTTPStatus.FORBIDDEN, "origin_not_allowed", "This page's origin needs --allow-origin.")


def _origin_allowed(request: HTTPConnection, config: Config) -> bool:
    origin = request.headers.get("origin", "").lower()
    if not origin or origin in config.allow_origin:  # Only browsers name an origin.
        return True
    try:
        page = urlsplit(origin)
    except ValueError:
        return False
    # Any site can point its own name at 127.0.0.1, so without a key the name must be a loopback one.
    trusted_name = config.api_key is not None or is_loopback(page.hostname or "")
    return trusted_name and page.netloc == request.headers.get("host", "").lower()


def _offered(request: HTTPConnection) -> list[str]:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    keys = [bearer.strip()] if scheme.lower() == "bearer" else []
    return keys + [name.removeprefix(KEY_SUBPROTOCOL) for name in request.scope.get("subprotocols", ())]


def _holds(request: HTTPConnection, key: SecretStr | None) -> bool:
    return key is not None and any(
        hmac.compare_digest(offer.encode(), key.get_secret_value().encode()) for offer in _offered(request)
    )


def _unauthorised(message: str) -> Refusal:
    return Refusal(HTTPStatus.UNAUTHORIZED, "invalid_api_key", message)
