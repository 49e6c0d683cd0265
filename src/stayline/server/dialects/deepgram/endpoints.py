"""An `endpoint` names one request of a vendor's API. Our providers take its root, and a key."""

import re
from typing import Any
from urllib.parse import parse_qsl, urlencode

from stayline.protocol.specs import Role
from stayline.providers._interfaces.manifest import Vendor
from stayline.providers._registry.vendors import built_in
from stayline.server.dialects.fields import Fields, given


def access(vendor: Vendor, role: Role, endpoint: Fields, ignored: list[str]) -> dict[str, Any]:
    """The keys of a `ProviderSpec` that the endpoint stands for."""
    form = vendor.request
    url, _, query = (endpoint.take("url", str) or "").partition("?")
    url, options = re.sub("^ws", "http", url).rstrip("/"), {}
    if form.path and (request := re.search(f"{form.path}$", url)):
        url, options = url[: request.start()], request.groupdict()

    sent = endpoint.take("headers", dict[str, str]) or {}
    own = {name for each in (vendor, *built_in().values()) for name in each.request.own_headers}
    headers = {name.lower(): v for name, v in sent.items() if name.lower() not in own}
    headers.pop("content-type", None)
    key = headers.pop(form.key_header, None)
    scheme, _, credential = headers.get("authorization", "").partition(" ")
    if not key and scheme.lower() == form.key_scheme:
        key = credential.strip()
        del headers["authorization"]

    parameters = {name: v for name, v in parse_qsl(query) if name not in form.own_parameters}
    if form.key_parameter:
        key = parameters.pop(form.key_parameter, key)
    if vendor.stages[role].takes_api_version and (version := parameters.pop("api-version", None)):
        url += f"?{urlencode({'api-version': version})}"
        key = headers.pop("api-key", key)
    ignored += (f"{endpoint.name('url')}?{name}" for name in parameters)
    return given(base_url=url or None, api_key=key or None, headers=headers or None, **options)
