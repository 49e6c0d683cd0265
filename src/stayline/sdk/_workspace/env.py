"""The variables that each new command, terminal and kernel is given."""

from collections.abc import Mapping, Sequence

from stayline.protocol.operations import env as ops
from stayline.protocol.operations.base import Done
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._workspace.port import Service


class AsyncEnv(Service):
    async def get(self, names: str | Sequence[str] | None = None) -> dict[str, str]:
        """These variables, or else all."""
        wanted = [names] if isinstance(names, str) else names
        return (await self._port.ask(ops.Get, names=wanted)).variables

    async def set(self, variables: Mapping[str, str | None]) -> Done:
        """They last until the session stops. None removes one."""
        return await self._port.ask(ops.Set, variables=variables)


class Env(Blocking[AsyncEnv]):
    get = blocking(AsyncEnv.get)
    set = blocking(AsyncEnv.set)
