"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class MindpaceError(Exception):
    """A fault that the user can fix. Its message is one line that names the cause."""


class ProtocolError(MindpaceError):
    """A client event that cannot be carried out. It becomes one `error` event, and the call goes on."""

    def __init__(self, code: str, message: str, param: str | None = None, event_id: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.param = param
        self.event_id = event_id


class StalledError(MindpaceError):
    """A model stopped making progress."""


class BackendError(MindpaceError):
    """A language model in another process failed, or could not be reached."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around imports of libraries that only this extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        missing = str(error.name).partition(".")[0]
        if missing == "mindpace":
            raise
        raise MindpaceError(f"this needs {missing}, from the {extra} extra: pip install 'mindpace[{extra}]'") from error
