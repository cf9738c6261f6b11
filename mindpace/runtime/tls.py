"""The server's certificate."""

import ssl
from typing import NoReturn

from mindpace.errors import MindpaceError
from mindpace.runtime.config import Config


def tls_context(config: Config) -> ssl.SSLContext | None:
    if config.tls_cert is None:
        return None
    chain = config.tls_cert.expanduser()
    key = (config.tls_key or chain).expanduser()

    def no_password() -> NoReturn:  # OpenSSL would ask at the terminal, where a service has nobody.
        raise MindpaceError(f"the private key in {key} is encrypted; give one without a password")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        for file in (chain, key):
            file.open("rb").close()  # OpenSSL's errors name no file.
        context.load_cert_chain(chain, key, no_password)
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise MindpaceError(f"the private key in {key} is not that of the certificate in {chain}") from error
        reason = error.reason or "one of them is not there"
        raise MindpaceError(f"TLS needs a PEM certificate in {chain} and its private key in {key}: {reason}") from error
    except OSError as error:
        raise MindpaceError(f"cannot read {error.filename}: {error.strerror}") from error
    return context
