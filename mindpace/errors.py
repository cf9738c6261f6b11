"""The one kind of error that users are meant to read."""


class MindpaceError(Exception):
    """A fault that the user can fix. Its message is one line that names the cause."""
