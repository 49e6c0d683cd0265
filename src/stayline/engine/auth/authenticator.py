"""Turns a key or token into a principal, and a principal into a token."""

from dataclasses import replace

from stayline.config.settings import ConfiguredKey
from stayline.engine.auth.api_keys import KeyRing
from stayline.engine.auth.quotas import Quotas
from stayline.engine.auth.tokens import Credentials
from stayline.engine.base.clock import Clock
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.principal import Principal
from stayline.protocol.views import CallerToken

MAX_TOKEN_TTL_S = 30 * 86_400
RENEWED_TOKEN_TTL_S = 600


class Authenticator:
    def __init__(
        self, *, credentials: Credentials, keys: KeyRing, quotas: Quotas, clock: Clock
    ) -> None:
        self._credentials, self._keys, self._quotas, self._clock = credentials, keys, quotas, clock

    def authenticate(self, credential: str | None, scope: str) -> Principal:
        now_ms = self._clock.now_ms()
        principal = self._keys.holder_of(credential or "")
        principal = principal or self._credentials.authenticate(credential, now_ms, scope)
        self._keys.check(principal)
        self._quotas.spend_request(principal)
        return principal

    def mint(self, holder: Principal, ttl: float, scope: str = "") -> str:
        return self._signed(replace(holder, expires_at_ms=self.expiry(ttl)), scope)

    def caller_token(self, caller: Principal) -> CallerToken:
        assert caller.session_id and caller.expires_at_ms
        return CallerToken(
            session_id=caller.session_id,
            token=self._signed(caller),
            expires_at_ms=caller.expires_at_ms,
        )

    def expiry(self, ttl: float) -> int:
        if not 0 < ttl <= MAX_TOKEN_TTL_S:
            raise InvalidRequest(f"ttl is in seconds, above 0 and at most {MAX_TOKEN_TTL_S}.")
        return self._clock.now_ms() + round(ttl * 1000)

    def key_id(self, key: ConfiguredKey) -> str:
        return self._credentials.key_id(key)

    async def key_behind(self, key_id: str, session_id: str) -> str:
        """The key that a new link or token falls with. An agent has none, and uses its session's.

        If that has gone already, so has everyone who came by it, and the first key takes its place.
        """
        if key_id or not self._keys.first_id:
            return key_id
        starter = await self._quotas.starter_of(session_id)
        return starter if self._keys.stands(starter) else self._keys.first_id

    def _signed(self, holder: Principal, scope: str = "") -> str:
        """What the server makes for itself falls with its first key."""
        key_id = holder.key_id or self._keys.first_id
        return self._credentials.mint(replace(holder, key_id=key_id), scope)
