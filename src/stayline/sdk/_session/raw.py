"""The native API's calls on sessions, by id rather than through a session object."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from stayline.protocol import commands
from stayline.protocol.events import Event
from stayline.protocol.specs import SessionFilter, Status
from stayline.protocol.views import ExportFormat, SessionInfo
from stayline.sdk._channel.loop_thread import Backend
from stayline.sdk._checked import checked, refuse_unknown
from stayline.sdk._session.results import SessionList


class SessionDirectory:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def get(self, session_id: str) -> SessionInfo:
        return await self._backend.call(lambda channel: channel.info(session_id))

    async def export(self, session_id: str, format: ExportFormat = "json") -> str:
        """All of it as JSON, or its transcript as WebVTT."""
        with checked("export"):
            form: ExportFormat = TypeAdapter(ExportFormat).validate_python(format)
        return await self._backend.call(lambda channel: channel.export(session_id, form))

    async def recording(self, session_id: str) -> bytes:
        """A WAV file, with the caller on the left and the agent on the right."""
        return await self._backend.call(lambda channel: channel.recording(session_id))

    async def list(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        status: Status | Sequence[Status] = (),
        name: str | None = None,
        channel: str | None = None,
        text: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> SessionList:
        """Those with every label given and any of the statuses, newest first."""
        with checked("list"):
            wanted = SessionFilter(
                labels=dict(labels or {}),
                status=[status] if isinstance(status, str) else [*status],
                name=name,
                channel=channel,
                text=text,
                limit=limit,
                cursor=cursor,
            )
        page = await self._backend.call(lambda channel: channel.find(wanted))
        return SessionList(page.sessions, page.next_cursor)

    async def delete(self, session_id: str, *, sync_context: bool | None = None) -> None:
        """Ends the session and erases it."""
        await self._backend.call(lambda channel: channel.delete(session_id, sync_context))


class AsyncRaw:
    """The native API, call for call. A key belongs to one project, so `app_id` selects nothing."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def list(self, /, app_id: str | None = None, **filters: Any) -> SessionList:
        refuse_unknown("list", filters, SessionFilter)
        return await SessionDirectory(self._backend).list(**filters)

    async def get(self, app_id: str | None, session_id: str) -> SessionInfo:
        return await SessionDirectory(self._backend).get(session_id)

    async def events(
        self, app_id: str | None, session_id: str, after: int = 0
    ) -> builtins.list[Event]:
        """Up to 1,000 durable events."""
        return await self._backend.call(lambda channel: channel.events(session_id, after))

    async def command(
        self, app_id: str | None, session_id: str, command: Mapping[str, Any]
    ) -> None:
        with checked("command"):
            parsed: commands.Command = TypeAdapter(commands.AnyCommand).validate_python(command)
        await self._backend.call(lambda channel: channel.execute(session_id, parsed))
