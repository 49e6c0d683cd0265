"""To the program inside, a visitor seems to be on localhost. To the visitor, it is at the link."""

import re
from dataclasses import dataclass

import h11

from stayline.workspace.links import origins
from stayline.workspace.relay import Headers, end_to_end, without

# Each would let one link's page change how a browser treats the others, or the console's host.
_BEYOND_THE_LINK = (
    b"service-worker-allowed",
    b"clear-site-data",
    b"strict-transport-security",
    b"alt-svc",
    b"nel",
)
_FORWARDED = (b"forwarded", b"x-forwarded-host", b"x-forwarded-port", b"x-forwarded-proto")


@dataclass(frozen=True, slots=True)
class Rewriting:
    head: h11.Request
    port: int
    prefix: bytes
    """The token as the start of a path. Empty if the link has an origin of its own."""
    origin: bytes
    """The link's, as it was handed out."""

    def request(self) -> Headers:
        given, inside = dict(self.head.headers), b"localhost:%d" % self.port
        headers = [(b"Host", inside)]
        headers += without(end_to_end(self.head), b"host", b"x-forwarded-prefix", *_FORWARDED)
        # Programs compare Origin with Host. Under our referrer policy, a form's Origin is "null".
        own = given.get(b"origin") in (self.origin, b"http://" + given.get(b"host", b""))
        own |= bool(self.prefix) and origins.is_from_sandbox(self.head)
        if own or (b"origin" in given and given.get(b"sec-fetch-site") == b"same-origin"):
            headers = [*without(headers, b"origin"), (b"Origin", b"http://" + inside)]
        return headers + ([(b"X-Forwarded-Prefix", self.prefix)] if self.prefix else [])

    def response(self, headers: Headers) -> Headers:
        changes = {b"location": self._location, b"set-cookie": self._cookie}
        kept = without(headers, b"referrer-policy", *_BEYOND_THE_LINK)
        changed = [(name, changes.get(name.lower(), bytes)(value)) for name, value in kept]
        changed.append((b"Referrer-Policy", b"no-referrer"))
        return origins.sandboxed(self.head, changed) if self.prefix else changed

    def _location(self, url: bytes) -> bytes:
        itself = (
            rb"(?i)(?:https?:)?//(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):%d(?:/+|$|(?=\?))"
        )
        if found := re.match(itself % self.port, url):
            url = b"/" + url[found.end() :]
        return self._under_prefix(url) if re.match(rb"/(?!/)", url) else url

    def _cookie(self, cookie: bytes) -> bytes:
        pair, *attributes = (part.strip() for part in cookie.split(b";"))
        kept = [pair]
        for attribute in attributes:
            name, _, value = (part.strip() for part in attribute.partition(b"="))
            if name.lower() == b"path" and value.startswith(b"/"):
                kept.append(b"Path=" + self._under_prefix(value))
            elif name.lower() not in (b"path", b"domain", b""):
                kept.append(attribute)
        return b"; ".join(kept).strip()

    def _under_prefix(self, path: bytes) -> bytes:
        """A program that heeds X-Forwarded-Prefix has put it there already."""
        return path if (path + b"/").startswith(self.prefix + b"/") else self.prefix + path
