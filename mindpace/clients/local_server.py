"""Runs a server for as long as a client needs one."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mindpace.errors import MindpaceError

SERVE = [sys.executable, "-m", "mindpace", "serve", "--port", "0"]
STOP_SECONDS = 10


@contextmanager
def local_server(*args: str) -> Iterator[str]:
    """Start `mindpace serve` on a free port with these flags, and give its address once it is warm."""
    plain = os.environ | {"MINDPACE_TLS_CERT": "", "MINDPACE_TLS_KEY": ""}  # A certificate would not name 127.0.0.1.
    # The server's progress and errors go straight to our stderr.
    with subprocess.Popen(
        [*SERVE, *args], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, env=plain
    ) as server:
        try:
            yield _announced_address(server)
        finally:
            server.terminate()
            try:
                server.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()


@contextmanager
def given_or_local_server(url: str | None, api_key: str | None, *args: str) -> Iterator[tuple[str, str | None]]:
    """The address and key to call: those given, or those of a server started for the occasion."""
    if url is not None:
        yield url, api_key
        return
    with local_server(*args) as address:
        yield address, os.environ.get("MINDPACE_API_KEY", api_key)


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    return [
        f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"
        for name, value in flags.items()
        if value is not None
    ]


def _announced_address(server: subprocess.Popen[str]) -> str:
    for line in server.stdout or ():
        if address := re.search(r"http://\S+:\d+", line):
            return address[0]
    raise MindpaceError(f"the server stopped before it was ready, with exit status {server.wait()}")
