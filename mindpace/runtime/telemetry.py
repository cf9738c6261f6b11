"""The turn log: one JSON line for each turn."""

from pathlib import Path

from mindpace.audio.files import prepare_output
from mindpace.core.record import TurnRecord
from mindpace.runtime.failures import log


class TurnLog:
    def __init__(self, path: Path | None, *, words: bool) -> None:
        self._path = path and path.expanduser()
        self._left_out = None if words else {"transcript", "reply"}
        if self._path:
            prepare_output(self._path)

    def __call__(self, record: TurnRecord) -> None:
        if self._path is None:
            return
        try:
            # Opened for each line, so that the log can be rotated under a running server.
            with self._path.open("a", encoding="utf-8") as file:
                file.write(record.model_dump_json(exclude=self._left_out) + "\n")
        except OSError as error:
            log.error("cannot write %s: %s", self._path, error.strerror)
