"""Follows a turn log as a server appends to it, and as it is rotated or emptied."""

import codecs
import os
from collections.abc import Callable
from pathlib import Path

from mindpace.errors import MindpaceError
from mindpace.training.latency.window import LONGEST_RECORD, read_record

SIGNATURE_BYTES = 256  # Enough to hold the first record's time and ids.


class Tail:
    def __init__(self, path: Path, receive: Callable[[bytes], None]) -> None:
        self.path = path.expanduser()
        self._receive = receive
        self._signature = b""
        self._offset = 0
        self._overlong = False

    def read(self, *, last: bool = False) -> None:
        """Hand on each new line. A torn one at the end waits for its rest, unless this reading is the `last`."""
        try:
            if self.path.exists() and not self.path.is_file():
                raise MindpaceError(f"cannot read {self.path}: it is not a plain file")
            with self.path.open("rb") as file:
                signature = file.read(SIGNATURE_BYTES)
                if not signature.startswith(self._signature) or file.seek(0, os.SEEK_END) < self._offset:
                    self._offset, self._overlong = 0, False
                self._signature = signature
                file.seek(self._offset)
                while (line := file.readline(LONGEST_RECORD + 1)) and self._take(line, last):
                    self._offset += len(line)
        except OSError as error:
            raise MindpaceError(f"cannot read {self.path}: {error.strerror}") from error

    def _take(self, line: bytes, last: bool) -> bool:
        ended, overlong = line.endswith(b"\n"), len(line) > LONGEST_RECORD
        if self._overlong:  # The rest of a line that has been counted.
            self._overlong = not ended
            return True
        if not (ended or overlong or last or read_record(line)):
            return False
        self._overlong = overlong and not ended
        if line.removeprefix(codecs.BOM_UTF8).strip():
            self._receive(line)
        return True
