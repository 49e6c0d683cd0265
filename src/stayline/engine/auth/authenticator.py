"""Who a key or token stands for, how much they may ask, and the tokens that they can hand on."""

from dataclasses import replace

from stayline.engine.base.secrets import Credentials
from stayline.engine.cluster.overflow import Overflow
from stayline.engine.runtime import Runtime
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec
from stayline.protocol.views import CallerToken

MAX_TOKEN_TTL_S = 30 * 86_400
RENEWED_TOKEN_TTL_S = 600


class Authenticator:
    def __init__(self, runtime: Runtime, credentials: Credentials) -> None:
        self.keys, self.quotas = runtime.keys, runtime.quotas
        self.key_id = credentials.key_id
        self.overflow = Overflow(runtime)
        self._config, self._clock, self._credentials = runtime.config, runtime.clock, credentials

    async def check_sessions(self, principal: Principal) -> None:
        await self.quotas.check_sessions(principal)

    def authenticate(self, credential: str | None, scope: str = "") -> Principal:
        """Call it once for each request or socket, as it counts them."""
        now_ms = self._clock.now_ms()
        principal = self.keys.holder_of(credential or "")
        principal = principal or self._credentials.authenticate(credential, now_ms, scope)
        self.keys.check(principal)
        self.quotas.spend_request(principal)
        return principal

    def scoped_token(self, principal: Principal, scope: str, ttl: float) -> str:
        """Stands for the principal, but only at a route that authenticates with this scope."""
        principal.require_control()
        assert scope
        return self._mint(replace(principal, expires_at_ms=self.expiry(ttl)), scope)

    def guest_token(self, principal: Principal, ttl: float) -> str:
        """Lets a page start sessions with the named agents, and talk in them."""
        principal.require_control()
        return self._mint(principal.delegate("guest", None, self.expiry(ttl)))

    def grant(self, principal: Principal, ttl: float, agent: str | None = None) -> str:
        """A token for `open_call`. If pinned to a named agent, its holder is only a caller."""
        principal.require_control()
        self._config.resolve(AgentSpec(extends=agent))
        holder = principal.delegate("guest" if agent else "grant", None, self.expiry(ttl), agent)
        return self._mint(holder)

    def renewed_token(self, principal: Principal) -> str | None:
        """For a caller who is connected, so that it can come back however old its first token."""
        if principal.kind != "caller":
            return None
        return self._mint(replace(principal, expires_at_ms=self.expiry(RENEWED_TOKEN_TTL_S)))

    def caller_token(self, caller: Principal) -> CallerToken:
        assert caller.session_id and caller.expires_at_ms
        return CallerToken(
            session_id=caller.session_id,
            token=self._mint(caller),
            expires_at_ms=caller.expires_at_ms,
        )

    def expiry(self, ttl: float) -> int:
        if not 0 < ttl <= MAX_TOKEN_TTL_S:
            raise InvalidRequest(f"ttl is in seconds, above 0 and at most {MAX_TOKEN_TTL_S}.")
        return self._clock.now_ms() + round(ttl * 1000)

    def _mint(self, holder: Principal, scope: str = "") -> str:
        """What the server makes for itself falls with its first key."""
        key_id = holder.key_id or self.keys.first_id
        return self._credentials.mint(replace(holder, key_id=key_id), scope)
