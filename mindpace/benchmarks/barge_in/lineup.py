"""The servers of a run, and a line to each."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mindpace.benchmarks.barge_in.calls import Line
from mindpace.benchmarks.barge_in.results import folder_name
from mindpace.benchmarks.barge_in.scenarios import BargeInSettings
from mindpace.benchmarks.servers import check_server, server_name
from mindpace.clients.local_server import given_or_local_server
from mindpace.clients.realtime import realtime_url


@dataclass(frozen=True)
class Server:
    name: str
    url: str | None
    """None for one that is started for the run."""
    api_key: str | None
    settings: BargeInSettings

    @property
    def folder(self) -> str:
        return folder_name(server_name(self.url), self.url or "")

    def check(self) -> None:
        if self.url:
            asyncio.run(check_server(self.url, self.api_key, self.settings.configure))

    @contextmanager
    def line(self) -> Iterator[Line]:
        with given_or_local_server(self.url, self.api_key) as (url, key):
            yield Line(url, key, self.settings)


def line_up(urls: Sequence[str], api_key: str | None, settings: BargeInSettings) -> list[Server]:
    addresses: Sequence[str | None] = list(dict.fromkeys(map(realtime_url, urls))) or [None]
    names = [server_name(address) for address in addresses]
    return [
        Server(name if names.count(name) == 1 else f"{name} ({number})", address, api_key, settings)
        for number, (name, address) in enumerate(zip(names, addresses, strict=True), 1)
    ]
