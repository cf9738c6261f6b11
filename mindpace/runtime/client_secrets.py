"""Short-lived keys for browsers. A secret holds its own expiry and settings, so every replica can read it."""

import hashlib
import time
from typing import Literal

from itsdangerous import BadData, URLSafeSerializer
from pydantic import BaseModel, SecretStr, ValidationError

from mindpace.core.protocol import Json
from mindpace.errors import ProtocolError

PREFIX = "ek_"
MAX_CHARACTERS = 8000  # It travels in a header, and servers and proxies take 8 KiB for one.


class Grant(BaseModel, frozen=True):
    version: Literal[1] = 1
    expires_at: int
    session: Json
    """The settings that differ from the server's."""

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires_at


class ClientSecrets:
    def __init__(self, api_key: SecretStr | None) -> None:
        # Whoever holds a secret can try guesses of the API key against its signature. scrypt makes each one slow.
        key = api_key and hashlib.scrypt(api_key.get_secret_value().encode(), salt=b"mindpace", n=2**14, r=8, p=1)
        self._signer = URLSafeSerializer(key or b"", "client secret", signer_kwargs={"digest_method": hashlib.sha256})

    def issue(self, grant: Grant) -> str:
        secret = PREFIX + self._signer.dumps(grant.model_dump())
        if len(secret) > MAX_CHARACTERS:
            message = (
                f"This session needs a secret of {len(secret)} characters, and the limit is {MAX_CHARACTERS}. "
                "Send long instructions or tools in session.update."
            )
            raise ProtocolError("session_too_large", message, "session")
        return secret

    def read(self, secret: str) -> Grant | None:
        """None unless a server with the same API key issued it."""
        try:
            return Grant.model_validate(self._signer.loads(secret.removeprefix(PREFIX)))
        except (BadData, ValidationError):
            return None
