"""A cost model that follows a server, through its MQTT topic or its turn log."""

import contextlib
import os
import re
import threading
from pathlib import Path
from typing import Self

from mindpace.errors import MindpaceError
from mindpace.runtime.failures import log
from mindpace.runtime.mqtt import Broker, Subscriber
from mindpace.training.latency.model import CostModel, check_enough, fit
from mindpace.training.latency.tail import Tail
from mindpace.training.latency.window import WINDOW_TURNS, Window

REFRESH_SECONDS = 5.0


class LatencySource:
    """Inside `with`, it refits on its own thread. If the records stop or turn useless, the last fit stays."""

    def __init__(self, origin: str, *, turns: int = WINDOW_TURNS, refresh_seconds: float = REFRESH_SECONDS) -> None:
        self.window = Window(turns)
        self.feed = _feed(origin, self.window)
        self.name = str(self.feed.path if isinstance(self.feed, Tail) else self.feed.broker)
        """Unlike `origin`, this holds no credentials."""
        self.is_live = isinstance(self.feed, Subscriber)
        self._refresh_seconds = refresh_seconds
        self._model: CostModel | None = None
        self._fitted = threading.Event()
        self._fitted_at = -1
        self._problem = ""
        self._stop = threading.Event()
        self._exit = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if isinstance(self.feed, Subscriber):
            self._exit.enter_context(self.feed)
        else:
            self.feed.read()
        self._refresh()
        thread = threading.Thread(target=self._follow, name="latency", daemon=True)
        thread.start()
        self._exit.callback(thread.join)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._exit.close()

    def model(self, patience: float = 0) -> CostModel:
        """The latest fit, which never changes. It waits up to `patience` seconds for the first."""
        self._fitted.wait(patience)
        if self._model is None:
            outage = self.feed.problem if isinstance(self.feed, Subscriber) else None
            reason = f"no connection: {outage}" if outage else self._problem
            raise MindpaceError(f"{self.name}: {reason} ({self.window})")
        return self._model

    def _follow(self) -> None:
        while not self._stop.wait(self._refresh_seconds):
            self._refresh()

    def _refresh(self) -> None:
        try:
            if isinstance(self.feed, Tail):
                self.feed.read()
            if self.window.taken != self._fitted_at:
                self._fitted_at, turns = self.window.taken, self.window.turns()
                check_enough(turns)
                self._model, self._problem = fit(turns), ""
                self._fitted.set()
        except MindpaceError as error:
            if self._model and not self._problem:
                log.warning("keeping the last cost model: %s", error)
            self._problem = str(error)


def _feed(origin: str, window: Window) -> Subscriber | Tail:
    if not re.search(r"^\s*mqtts?:|://", origin, re.IGNORECASE):  # A mistyped URL must not be shown as a file's name.
        return Tail(Path(origin), window.add)
    user, password, ca = (os.environ.get(f"MINDPACE_MQTT_{name}") or None for name in ("USER", "PASSWORD", "CA"))
    return Subscriber(Broker.at(origin, user, password, Path(ca) if ca else None), window.add)
