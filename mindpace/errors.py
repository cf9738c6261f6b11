"""The errors that users are meant to read."""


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
