"""Agora's two credentials: a token signed with the certificate, or a customer's id and secret."""

import base64
import hmac
import io
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from stayline.config.settings import AgoraProject
from stayline.protocol.errors import Forbidden, Unauthorized
from stayline.protocol.specs import SessionSpec
from stayline.protocol.views import SessionInfo

_VERSION = "007"
_MAX_INFLATED_BYTES = 8_192
# The signature and the app id each follow their length. Then come issue time, lifetime and salt.
_SIGNATURE = struct.Struct("<H32s")
_CLAIMS = struct.Struct("<H32sIII")
_RTC, _RTM = 1, 2
_PRIVILEGE_BYTES = 6
_SEE_CONFIG = "Check the app id against [[agora.projects]] in the server's config file."


@dataclass(frozen=True, slots=True)
class TokenScope:
    """The channel and the uid that a token was signed for."""

    channel: str
    uid: str

    def check(self, agent: SessionSpec | SessionInfo) -> None:
        if agent.channel != self.channel:
            raise Forbidden(
                f"This token is for the channel '{self.channel}'. Sign one for the agent's "
                "channel, or use customer_id and customer_secret."
            )
        if self.uid != agent.agent_uid and {self.uid, "*"} & set(agent.remote_uids):
            raise Forbidden(
                "This token is for a user of the channel. Sign one for the agent's uid."
            )


STOPPING = TokenScope("stop", "0")
"""What `client.stop_agent` signs for, as it knows only the agent's id."""


def authenticate(
    projects: Sequence[AgoraProject], app_id: str, header: str, now_ms: int
) -> tuple[AgoraProject, TokenScope | None]:
    """A customer has no scope, and reaches every channel.

    An app id that is not configured is refused just as a wrong credential is.
    """
    candidates = [project for project in projects if project.app_id == app_id]
    scheme, _, credential = header.strip().partition(" ")
    credential = credential.strip()
    if not scheme:
        raise Unauthorized(
            "The Authorization header is empty. Agora's client signs only a session's own calls "
            "with the certificate. For session.raw and client.agents, add customer_id and "
            "customer_secret to the client and to [[agora.projects]] in the server's config file."
        )
    if scheme.lower() == "basic":
        return _check_customer(candidates, credential), None
    if scheme.lower() == "agora" and credential.startswith("token="):
        return _check_token(candidates, credential.removeprefix("token=").strip('"'), now_ms)
    raise Unauthorized("Send 'Authorization: agora token=<token>', or Basic credentials.")


def _check_customer(projects: Sequence[AgoraProject], credential: str) -> AgoraProject:
    for project in projects:
        if project.customer_secret:
            pair = f"{project.customer_id}:{project.customer_secret.get_secret_value()}"
            if hmac.compare_digest(credential.encode(), base64.b64encode(pair.encode())):
                return project
    raise Unauthorized(f"This customer_id and customer_secret are not this app's. {_SEE_CONFIG}")


def _check_token(
    projects: Sequence[AgoraProject], token: str, now_ms: int
) -> tuple[AgoraProject, TokenScope]:
    try:
        content = _inflate(token)
        _, signature = _SIGNATURE.unpack_from(content)
        signed = content[_SIGNATURE.size :]
        _, app_id, issued, lifetime, salt = _CLAIMS.unpack_from(signed)
    except (ValueError, zlib.error, struct.error):
        raise Unauthorized(f"This is not an Agora token of version {_VERSION}.") from None
    for project in projects:
        key = project.app_certificate.get_secret_value().encode()
        for number in (issued, salt):
            key = hmac.digest(struct.pack("<I", number), key, "sha256")
        genuine = hmac.compare_digest(signature, hmac.digest(key, signed, "sha256"))
        if genuine and app_id == project.app_id.encode():
            if now_ms >= (issued + lifetime) * 1000:
                raise Unauthorized("This token has expired. Make a new one.")
            return project, _scope(io.BytesIO(signed[_CLAIMS.size :]))
    raise Unauthorized(f"This token was not signed for this app by its certificate. {_SEE_CONFIG}")


def _scope(services: io.BytesIO) -> TokenScope:
    """A backend's token holds RTC and then RTM. With either alone, it was made for an end user."""

    def number() -> int:
        return int.from_bytes(services.read(2), "little")

    def text() -> str:
        return services.read(number()).decode(errors="replace")

    if number() >= 2 and number() == _RTC:
        services.read(number() * _PRIVILEGE_BYTES)
        scope = TokenScope(channel=text(), uid=text())
        if number() == _RTM:
            return scope
    raise Forbidden(
        "This token is an end user's, and controls no agent. Sign one for both RTC and RTM, as "
        "generate_convo_ai_token does."
    )


def _inflate(token: str) -> bytes:
    if not token.startswith(_VERSION):
        raise ValueError("another version")
    packed = base64.b64decode(token.removeprefix(_VERSION), validate=True)
    inflater = zlib.decompressobj()
    content = inflater.decompress(packed, _MAX_INFLATED_BYTES)
    if not inflater.eof:
        raise ValueError("too large, or cut short")
    return content
