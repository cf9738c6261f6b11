"""What a client is told when a model's work fails."""

import logging
import traceback

from mindpace.errors import BackendError, MindpaceError, StalledError

log = logging.getLogger("mindpace")


def describe(error: BaseException) -> dict[str, str]:
    """The protocol's error object."""
    if isinstance(error, StalledError):
        return {"type": "server_error", "code": "model_timeout", "message": str(error)}
    if isinstance(error, BackendError):
        return {"type": "server_error", "code": "model_error", "message": str(error)}
    if isinstance(error, MindpaceError):
        return {"type": "invalid_request_error", "code": "unusable_input", "message": str(error)}
    # An exception's message may quote the conversation, so only its owner gets it.
    log.error("%s in a call:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return {"type": "server_error", "code": "model_error", "message": f"{type(error).__name__}: {error}"[:500]}
