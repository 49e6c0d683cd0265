"""The workspaces of this worker's own node."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from stayline.engine.base.workspace_address import Address
from stayline.protocol.errors import Unavailable, Unsupported
from stayline.store.sessions import Fenced, Store
from stayline.workspace.lifecycle import Lifecycle
from stayline.workspace.manager import Environment, WorkspaceManager


class LocalNode:
    """With no `environment` there is no data folder, and so no workspace."""

    def __init__(
        self,
        *,
        name: str,
        environment: Environment | None,
        store: Store,
        key_behind: Callable[[str, str], Awaitable[str]],
    ) -> None:
        self.name, self.key_behind = name, key_behind
        self.retired, self.has_folder = False, bool(environment)
        self.busy = 0
        """How much is under way here that would be lost if this worker ended."""
        self._environment, self._store = environment, store
        self._manager: WorkspaceManager | None = None
        self._lifecycles: dict[str, Lifecycle] = {}
        self._users: Counter[str] = Counter()

    def manager(self) -> WorkspaceManager:
        """Made on first use, as most servers never need one."""
        if not self._environment:
            raise Unsupported("This engine has no data folder, so it can have no workspaces.")
        self._manager = self._manager or WorkspaceManager(self._environment)
        return self._manager

    def has_workspaces(self) -> bool:
        """Whether any may have been made in this data folder."""
        data = self._environment and self._environment.data
        return bool(self._manager or (data and (data / "workspaces").exists()))

    @contextmanager
    def using(self, address: Address) -> Iterator[Lifecycle]:
        """This worker's one hold on a workspace, which the last to leave gives up."""
        key = address.session_id
        if key not in self._lifecycles:
            assert address.spec
            handle = self.manager().handle_for(address.project, key, address.spec)
            self._lifecycles[key] = Lifecycle(self.manager(), handle)
        self._users[key] += 1
        try:
            yield self._lifecycles[key]
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                self._lifecycles.pop(key).let_go()

    @contextmanager
    def working(self, matters: bool = True) -> Iterator[None]:
        self.busy += matters
        try:
            yield
        finally:
            self.busy -= matters

    async def check_owner(self, address: Address, owner: str) -> None:
        """Or a worker that wakes from a freeze could undo what the next owner has done."""
        now: str | None = owner
        with suppress(Unavailable):  # A workspace must be able to stop with the database down.
            now = await self._store.owner(address.project, address.session_id)
        if now != owner:
            raise Fenced

    def retire(self) -> None:
        """Leaves other nodes' work, and visitors to links, to the other workers."""
        self.retired = True
        if self._manager:
            self._manager.links.retire()

    def let_go(self) -> None:
        self.retire()
        if self._manager:
            self._manager.leaving = True

    async def close(self) -> None:
        if self._manager:
            await self._manager.close()
