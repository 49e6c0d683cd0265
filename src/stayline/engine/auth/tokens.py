"""Signed tokens, and the ids of the keys that are configured and not stored."""

import base64
import hmac
import json
from dataclasses import astuple

from stayline.config.settings import Config, ConfiguredKey
from stayline.engine.base.secrets import derive
from stayline.protocol.errors import Unauthorized
from stayline.protocol.principal import Principal

_TOKEN_PREFIX = "slt1"


def _b64(data: bytes) -> str:
    """With no padding, so that a token is a legal WebSocket subprotocol."""
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Credentials:
    """Turns a key or token into the principal that it stands for."""

    def __init__(self, master: bytes, api_key: str | None) -> None:
        self._signing_key, self._api_key = derive(master, "tokens"), api_key
        self._naming_key = derive(master, "key ids")
        self.first_key_id = self.key_id(ConfiguredKey("", api_key)) if api_key else ""

    def key_id(self, key: ConfiguredKey) -> str:
        """It changes with the key, and does not help to guess it."""
        return f"outside:{derive(self._naming_key, json.dumps(key)).hex()[:16]}"

    def configured(self, config: Config) -> dict[str, str]:
        """The id of each key that is not stored, and its name."""
        return {self.first_key_id: ""} | {
            self.key_id(key): key.name for key in config.dialect_keys()
        }

    def mint(self, principal: Principal, scope: str = "") -> str:
        """A token with a scope is good only where that same scope is asked for."""
        claims = astuple(principal)
        return self._signed(f"{_TOKEN_PREFIX}.{_b64(json.dumps(claims).encode())}", scope)

    def authenticate(self, credential: str | None, now_ms: int, scope: str = "") -> Principal:
        if not credential:
            raise Unauthorized("Send an API key or a token: Authorization: Bearer <key>")
        given = credential.encode(errors="replace")
        if self._api_key and hmac.compare_digest(given, self._api_key.encode()):
            return Principal("client", key_id=self.first_key_id)
        body = given.decode().rpartition(".")[0]
        if not hmac.compare_digest(given, self._signed(body, scope).encode()):
            raise Unauthorized(
                "This key or token is not one of this server's. The key is STAYLINE_API_KEY, or "
                "else the file api_key in the server's data folder."
            )
        claims = base64.urlsafe_b64decode(body.partition(".")[2] + "==")
        principal = Principal(*json.loads(claims))
        if now_ms >= (principal.expires_at_ms or 0):
            raise Unauthorized("This token has expired. Ask for a new one.")
        return principal

    def _signed(self, body: str, scope: str) -> str:
        key = derive(self._signing_key, scope) if scope else self._signing_key
        return f"{body}.{_b64(hmac.digest(key, body.encode(), 'sha256'))}"
