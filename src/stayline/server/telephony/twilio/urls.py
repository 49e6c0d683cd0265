"""The addresses that Twilio is given, and the signature on what it sends to them."""

import base64
import hmac
import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode, urlsplit

from stayline.config.settings import Config

STREAM_PATH = "/twilio/stream"
# https://www.twilio.com/docs/usage/webhooks/webhooks-connection-overrides
_RETRIES = "#rc=5&rp=ct,rt,5xx"


def voice_url(config: Config) -> str:
    return f"{_base(config)}/twilio/voice{_RETRIES}"


def call_url(config: Config, session_id: str, step: str, **query: int) -> str:
    asked = f"?{urlencode(query)}" if query else ""
    return f"{_base(config)}/twilio/calls/{session_id}/{step}{asked}{_RETRIES}"


def stream_url(config: Config) -> str:
    return re.sub("^http", "ws", _base(config)) + STREAM_PATH


def signature(auth_token: str, url: str, form: Sequence[tuple[str, str]]) -> str:
    """https://www.twilio.com/docs/usage/security#validating-requests"""
    signed = url + "".join(name + value for name, value in sorted(set(form)))
    digest = hmac.digest(auth_token.encode(), signed.encode(errors="replace"), "sha1")
    return base64.b64encode(digest).decode()


def as_signed(config: Config, target: str) -> Iterator[str]:
    """Each way in which Twilio may have spelt a request's URL. It is inconsistent about ports."""
    base = urlsplit(_base(config))
    host = base.netloc.removesuffix(f":{base.port}")
    port = base.port or (443 if base.scheme == "https" else 80)
    for authority in (host, f"{host}:{port}"):
        url = f"{base.scheme}://{authority}{base.path}{target}"
        yield from (url, url + _RETRIES)


def _base(config: Config) -> str:
    assert config.public_url, "the config requires it with [twilio]"
    return config.public_url
