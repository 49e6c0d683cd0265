"""Two Agora apps, and the official client aimed at a server that knows them."""

import itertools
import os
from unittest import mock
from urllib.parse import urlsplit

from agora_agent import Agora, Area

from tests.servers import SCRIPTED

APP, CERTIFICATE = "a" * 32, "b" * 32
OTHER_APP, OTHER_CERTIFICATE = "c" * 32, "d" * 32
CUSTOMER = {"customer_id": "customer", "customer_secret": "customer-secret"}
OPERATORS_KEY = "operators-vendor-key"
PROJECTS = f"""
[[agora.projects]]
app_id = "{APP}"
app_certificate = "{CERTIFICATE}"
customer_id = "customer"
customer_secret = "customer-secret"

[[agora.projects]]
app_id = "{OTHER_APP}"
app_certificate = "{OTHER_CERTIFICATE}"
"""
_numbers = itertools.count(1)


def config(vendor, moved):
    """OpenAI and the `moved` vendors are at stand-ins, so no key can reach a real one."""
    elsewhere = "".join(f'[vendors.{n}]\nbase_url = "{v.base_url}"\n' for n, v in moved.items())
    return f"""{SCRIPTED}{PROJECTS}{elsewhere}
[vendors.openai]
base_url = "{vendor.base_url}"
api_key = "{OPERATORS_KEY}"

[agents.support]
instructions = "Help."

[agents.chatty]
filler = true
reminder = true

[agents.spanish]
language = "es"
"""


def aimed_at(server, kind=Agora, *, area=Area.US, **credentials):
    credentials = {"app_id": APP, "app_certificate": CERTIFICATE} | credentials
    with mock.patch.dict(os.environ, AGORA_AGENTS_API_BASE_URL=server.url, no_proxy="*"):
        client = kind(area=area, **credentials)
    assert urlsplit(client.get_current_url()).netloc == f"127.0.0.1:{server.port}"
    return client


def unique(prefix):
    return f"{prefix}-{next(_numbers)}"


def place(**changes):
    """The arguments of `create_session`."""
    where = {"channel": unique("channel"), "agent_uid": "1", "remote_uids": ["100"]}
    return where | {"name": unique("name")} | changes


def typed(reply):
    """The client builds its models unchecked. This checks one."""
    return type(reply).model_validate(reply.model_dump(by_alias=True))


def said(history):
    return [(item.role, item.content) for item in typed(history).contents]
