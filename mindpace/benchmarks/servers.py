"""Names, checks and dials the servers that a benchmark measures."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlsplit

from mindpace.clients.realtime import Call, CallFailed, connect, realtime_url
from mindpace.errors import MindpaceError

REDIAL_SECONDS = 10.0
BETWEEN_DIALS_SECONDS = 0.25

Configure = Callable[[Call], Awaitable[None]]


def server_name(url: str | None) -> str:
    """The address without its password or query, since reports get shared and those may hold a key."""
    if url is None:
        return "mindpace"
    parts = urlsplit(realtime_url(url))
    return parts.netloc.rpartition("@")[2] + parts.path.removesuffix("/v1/realtime")


async def check_server(url: str, api_key: str | None, configure: Configure) -> None:
    """A wrong address or key should show now, and not after the servers before it have been measured."""
    try:
        async with dial(url, api_key, configure, patience=0):
            pass
    except MindpaceError as error:
        raise MindpaceError(f"{server_name(url)}: {error}") from error


@asynccontextmanager
async def dial(url: str, api_key: str | None, configure: Configure, patience: float) -> AsyncIterator[Call]:
    """Redials for a while: a server that takes one call at a time needs a moment to let go of the last."""
    deadline = time.monotonic() + min(REDIAL_SECONDS, patience)
    async with AsyncExitStack() as stack:
        while True:
            try:
                call = await stack.enter_async_context(connect(url, api_key))
                await configure(call)
                break
            except CallFailed:
                await stack.aclose()
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(BETWEEN_DIALS_SECONDS)
        yield call
