"""Answers a request at a link: finds its workspace, or says plainly why not."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field

import h11

from stayline.config.settings import LinkSettings
from stayline.protocol.errors import NotFound, StaylineError, WrongState
from stayline.workspace import relay
from stayline.workspace.links import origins, tokens
from stayline.workspace.links.rewriting import Rewriting
from stayline.workspace.relay import Refused
from stayline.workspace.relay.ends import End, Pace

MAX_VISITS = 128
"""At once, to one workspace."""
_EXPIRED = "This link has expired. Ask for a new one."
_STOPPED = "This link ended when its workspace stopped, or its key was revoked. Ask for a new one."
_PAUSED = "This link's workspace is paused. The link will work again once it is resumed."
_UNKNOWN = "There is no such link. Check that all of it was copied."
_ABSOLUTE_PATHS = (
    " A page under a link must use relative paths, unless the operator sets a wildcard "
    "[workspace.links] url."
)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Connect = Callable[[tokens.Grant], AbstractAsyncContextManager[Streams]]
"""To the link's port, on whichever node. The workspace counts as active until the block ends.

Raises `WrongState` if that run of it is paused or over, and `NotFound` if nothing is listening.
"""


@dataclass(slots=True)
class _Load:
    visits: int = 0
    pace: Pace = field(default_factory=Pace)


class Visits:
    def __init__(self, settings: LinkSettings, key: bytes, connect: Connect) -> None:
        self._settings, self._key, self._connect = settings, key, connect
        self._loads: dict[str, _Load] = {}

    async def answer(self, visitor: End, request: h11.Request) -> None:
        token, prefix = self._token_in(request)
        try:
            if prefix and (leave := origins.preflight_answer(request)):
                raise Refused(200, "A link's page may call its link.", leave)
            await self._answer(visitor, request, token, prefix)
        except Refused as refusal:
            if prefix:
                refusal.headers = origins.sandboxed(request, refusal.headers)
            raise

    async def _answer(self, visitor: End, request: h11.Request, token: str, prefix: bytes) -> None:
        url = self._settings.url
        if not (grant := tokens.unseal(self._key, token)):
            raise Refused(404, _UNKNOWN + (_ABSOLUTE_PATHS if prefix else ""))
        if (left_s := grant.expires_at_ms / 1000 - time.time()) <= 0:
            raise Refused(410, _EXPIRED)
        if not self._settings.ports:
            raise Refused(403, "This server no longer allows links.")
        if grant.port > 0 and not self._settings.allows(grant.port):
            raise Refused(403, f"This server no longer allows links to port {grant.port}.")
        if not (target := request.target.removeprefix(b"/" + token.encode())).startswith(b"/"):
            target = b"/" + target
            if b"upgrade" not in dict(request.headers):  # Relative paths need the slash.
                raise Refused(307, "Links end in a slash.", [(b"Location", prefix + target)])
        # The live view works in a sandbox, and the pages that frame it name the shared origin.
        if prefix and grant.port > 0 and (own := origins.own_origin(request, token, url)):
            raise Refused(307, "This link has an origin of its own.", [(b"Location", own + target)])
        rewriting = Rewriting(
            request, abs(grant.port), prefix, (url or "").replace("*", token).encode()
        )
        try:
            async with asyncio.timeout(left_s):
                await self._visit(grant, visitor, request, target, rewriting)
        except WrongState as error:
            raise Refused(*(503, _PAUSED) if "paused" in str(error) else (410, _STOPPED)) from None
        except NotFound:
            unheard = f"Nothing in the workspace is listening on port {grant.port}."
            raise Refused(502, unheard) from None
        except StaylineError:  # Its words are for the session's owner, not for a visitor.
            raise Refused(503, "The workspace cannot be reached just now. Try again.") from None
        except TimeoutError:
            raise Refused(410, _EXPIRED) from None

    def _token_in(self, request: h11.Request) -> tuple[str, bytes]:
        """The token, and the start of the path that it takes up."""
        host = dict(request.headers).get(b"host", b"")
        label = host.partition(b".")[0].lower().decode("latin-1")
        if "*" in (self._settings.url or "") or tokens.unseal(self._key, label):
            return label, b""
        token = request.target.partition(b"?")[0].removeprefix(b"/").partition(b"/")[0]
        return token.decode("latin-1") if request.target.startswith(b"/") else "", b"/" + token

    async def _visit(
        self,
        grant: tokens.Grant,
        visitor: End,
        request: h11.Request,
        target: bytes,
        rewriting: Rewriting,
    ) -> None:
        with self._counted(grant.session_id, visitor):
            await visitor.pace.step(Pace.SETUP)
            async with self._connect(grant) as streams:
                with End(h11.CLIENT, *streams, visitor.pace) as inside:
                    headers = rewriting.request()
                    await relay.forward(
                        visitor, inside, request, target, headers, rewriting.response
                    )

    @contextmanager
    def _counted(self, session_id: str, visitor: End) -> Iterator[None]:
        """For the while, the visitor's traffic comes out of the workspace's own share."""
        load, before = self._loads.setdefault(session_id, _Load()), visitor.pace
        if load.visits >= MAX_VISITS:
            raise Refused(503, f"This workspace has {MAX_VISITS} requests open. Try again later.")
        load.visits, visitor.pace = load.visits + 1, load.pace
        try:
            yield
        finally:
            load.visits, visitor.pace = load.visits - 1, before
            if not load.visits:
                del self._loads[session_id]
