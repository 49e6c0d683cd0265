"""Cells of code."""

from collections.abc import Callable
from functools import partial

from stayline.protocol.operations import code as ops
from stayline.protocol.operations.base import Done
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._workspace.command import OnText
from stayline.sdk._workspace.port import POLL_S, Service


class AsyncCode(Service):
    async def run(
        self,
        code: str,
        language: str = "python",
        timeout: float = 60,
        *,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_result: Callable[[ops.RichResult], object] | None = None,
    ) -> ops.CodeResult:
        """An error in the code, or a time-out, is in the result. Cancelling this interrupts it."""
        stream = bool(on_stdout or on_stderr or on_result)
        ask, cursor = self._port.ask, 0
        start = partial(
            ask, ops.Start, code=code, language=language, timeout=timeout, stream=stream
        )
        async with self._port.following(start, lambda it: ask(ops.Interrupt, id=it.id)) as cell:
            while True:
                output = await self._port.ask_past_pauses(
                    ops.Read, id=cell.id, after=cursor, wait=POLL_S
                )
                for chunk in output.chunks:
                    callback = on_stdout if chunk.stream == "stdout" else on_stderr
                    await self._port.notify(callback, chunk.text)
                for result in output.results:
                    await self._port.notify(on_result, result)
                if output.result:
                    return output.result.model_copy(update={"request_id": output.request_id})
                cursor = output.cursor

    async def interrupt(self) -> Done:
        """Stops the cell that is running, if there is one. Python keeps its state."""
        return await self._port.ask(ops.Interrupt)

    async def restart(self) -> Done:
        """Ends Python and all that it started. The next cell has a new kernel."""
        return await self._port.ask(ops.Restart)


class Code(Blocking[AsyncCode]):
    run = blocking(AsyncCode.run)
    interrupt = blocking(AsyncCode.interrupt)
    restart = blocking(AsyncCode.restart)
