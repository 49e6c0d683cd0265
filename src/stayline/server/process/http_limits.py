"""uvicorn would take headers of any length, and wait for ever for a client to send or to read."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 2**10
HEAD_S: float = 30
UNREAD_S: float = 60
# A request that is sent just as its connection is closed fails. So this outlasts the usual pauses
# between polls, and the minute for which clients and proxies keep a connection.
IDLE_S = 75


class BoundedHttp(HttpToolsProtocol):
    _unfinished_bytes = 0  # Since the parser last had something to show, so trailers count too.
    _in_body = False
    _overdue: asyncio.TimerHandle | None = None
    _unread: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive = IDLE_S
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_expecting()
        self._stop_watching()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unfinished_bytes += len(data)
        super().data_received(data)
        if self._unfinished_bytes > MAX_HEAD_BYTES:
            self._refuse(f"The URL and headers are over {MAX_HEAD_BYTES >> 10} KiB. Send less.")
        elif self._unfinished_bytes and not (self._in_body or self._overdue):
            self._expect_head()

    def on_headers_complete(self) -> None:
        self._unfinished_bytes, self._in_body = 0, True
        self._stop_expecting()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unfinished_bytes, self._in_body = 0, False
        super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_reader()

    def resume_writing(self) -> None:
        self._stop_watching()
        super().resume_writing()
        self._watch_reader()

    def on_response_complete(self) -> None:
        self._watch_reader()  # Closing would wait for the last bytes too.
        super().on_response_complete()

    def _watch_reader(self) -> None:
        if not self._unread and (unsent := self.transport.get_write_buffer_size()):
            self._unread = self.loop.call_later(UNREAD_S, self._check_reader, unsent)

    def _check_reader(self, unsent_before: int) -> None:
        self._unread = None
        if self.transport.get_protocol() is not self:  # It has become a WebSocket.
            return
        if self.transport.get_write_buffer_size() == unsent_before:
            self.transport.abort()
        else:
            self._watch_reader()

    def _stop_watching(self) -> None:
        if self._unread:
            self._unread.cancel()
            self._unread = None

    def _expect_head(self) -> None:
        why = f"No whole request came within {HEAD_S:g} s."
        self._overdue = self.loop.call_later(HEAD_S, self._refuse, why)

    def _stop_expecting(self) -> None:
        if self._overdue:
            self._overdue.cancel()
            self._overdue = None

    def _refuse(self, why: str) -> None:
        if not self.transport.is_closing():
            self.send_400_response(why)
