"""Phone calls that the server makes."""

import asyncio
from collections.abc import Mapping
from typing import Any

from stayline.protocol.phone import UNANSWERED, CallRequest, LineStatus
from stayline.protocol.views import SessionInfo
from stayline.sdk._channel.blocking import Blocking, blocking, wrapping
from stayline.sdk._channel.loop_thread import Backend
from stayline.sdk._checked import checked

_POLL_S = 0.25


class AsyncPhoneCall:
    def __init__(self, backend: Backend, info: SessionInfo) -> None:
        assert info.phone
        self._backend = backend
        self.session_id, self.call_id = info.id, info.phone.call_id

    async def get_status(self) -> LineStatus:
        info = await self._backend.call(lambda channel: channel.info(self.session_id))
        assert info.phone
        return info.phone.status

    async def wait(self) -> LineStatus:
        """Until it has stopped ringing. `completed` is a call that was answered, and has ended."""
        async with self._backend.held():
            while (status := await self.get_status()) in UNANSWERED:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_S)
        return status


class AsyncCalls:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def create(
        self,
        to: str,
        agent: str | None = None,
        variables: Mapping[str, str | int | float] | None = None,
        *,
        from_number: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        timeout: int = 30,
    ) -> AsyncPhoneCall:
        """Has one of the server's named agents ring a number, for up to `timeout` seconds."""
        with checked("calls.create"):
            request = CallRequest(
                to=to,
                agent=agent,
                from_number=from_number,
                variables=dict(variables or {}),
                metadata=dict(metadata or {}),
                labels=dict(labels or {}),
                timeout=timeout,
            )
        info = await self._backend.call(lambda channel: channel.place_call(request))
        return AsyncPhoneCall(self._backend, info)


class PhoneCall(Blocking[AsyncPhoneCall]):
    get_status = blocking(AsyncPhoneCall.get_status)
    wait = blocking(AsyncPhoneCall.wait)

    @property
    def session_id(self) -> str:
        return self._twin.session_id

    @property
    def call_id(self) -> str:
        return self._twin.call_id


class Calls(Blocking[AsyncCalls]):
    create = wrapping(AsyncCalls.create, PhoneCall)
