"""A login for one command and one repository. The daemon holds it: see `daemon.git`."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote

from stayline.net.allowlist import split
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.operations.git import Login

_WEB = re.compile(r"(?P<scheme>https?://)(?:(?P<login>[^/]*)@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.I)
_TOKEN_USER = "x-access-token"


def without_logins(text: str) -> str:
    return re.sub(r"(?i)(https?://)[^/\s]*@", r"\1", text)


def has_login(url: str) -> bool:
    return bool((web := _WEB.fullmatch(url)) and web["login"])


@dataclass(frozen=True, slots=True)
class Credentials:
    """`url` is free of them, so git can store it."""

    url: str = ""
    origin: str = ""
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def of(cls, login: Login, url: str) -> Self:
        secret = login.token or login.password
        if not (web := _WEB.fullmatch(url)):
            if secret or login.username:
                raise InvalidRequest(
                    "A username, password or token is only for an http or https remote."
                )
            return cls(url)
        in_url, _, password = map(unquote, (web["login"] or "").partition(":"))
        if re.search(r"[\0\r\n]", in_url + password):
            raise InvalidRequest("url: its login cannot hold a line break.")
        password = secret.get_secret_value() if secret else password
        if login.password and not (login.username or in_url):
            raise InvalidRequest("A password needs a username. Give one, or pass it as token.")
        username = login.username or in_url or (_TOKEN_USER if password else "")
        origin = web["scheme"].lower() + web["host"]
        return cls(origin + web["rest"], origin, username, password)

    @property
    def place(self) -> tuple[str, int]:
        """The host and the port."""
        scheme, _, authority = self.origin.partition("://")
        host, port = split(authority)
        return host, port or (443 if scheme == "https" else 80)

    @property
    def authorization(self) -> str:
        return f"Basic {b64encode(f'{self.username}:{self.password}'.encode()).decode()}"

    def hidden_in(self, text: str) -> str:
        if secret := self.password or self.username:  # A name alone is how a URL holds a token.
            text = text.replace(secret, "[hidden]").replace(quote(secret, safe=""), "[hidden]")
        return without_logins(text)
