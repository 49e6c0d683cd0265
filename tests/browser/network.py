"""The network between a page and its server, on loopback, for a test to break."""

import asyncio
from contextlib import suppress


class Network:
    def __init__(self, port):
        self._port, self._is_cut = port, False
        self._writers, self._silent = set(), set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()
        await self._listener.wait_closed()

    def cut(self):
        """Drops every connection, and each new one until `mend`."""
        self._is_cut = True
        for writer in self._writers:
            writer.transport.abort()

    def mend(self):
        self._is_cut = False

    def go_silent(self):
        """The open connections carry nothing more, and neither end is told."""
        self._silent |= self._writers

    async def _carry(self, from_page, to_page):
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            to_page.close()
            return
        self._writers |= {to_page, to_server}
        if self._is_cut:
            self.cut()
        await asyncio.gather(self._copy(from_page, to_server), self._copy(from_server, to_page))

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                if writer not in self._silent and not writer.is_closing():
                    writer.write(data)
        if writer not in self._silent:
            writer.close()
