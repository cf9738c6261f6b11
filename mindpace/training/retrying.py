"""A long run must outlast a server's bad moment, and a request that it will never take."""

import re
import time
from collections.abc import Callable
from typing import TypeVar

from mindpace.errors import BackendError, StalledError

T = TypeVar("T")

PAUSES = (2, 10)  # Seconds before each new try.
REFUSED = "refused"


class Dropped(Exception):
    """One piece of data is unusable, and the work goes on. Reasons are counted, so what varies goes in `written`."""

    def __init__(self, reason: str, written: str = "") -> None:
        super().__init__(reason)
        self.reason, self.written = reason, written


def patiently(attempt: Callable[[], T]) -> T:
    pauses = iter(PAUSES)
    while True:
        try:
            return attempt()
        except (BackendError, StalledError) as error:
            # These statuses fault the one request, which would stop every resumed run at the same place.
            if re.search(r"answered HTTP (400|413|422)", str(error)):
                raise Dropped(REFUSED, str(error)) from error
            if (pause := next(pauses, None)) is None:
                raise
            time.sleep(pause)
