"""One Agora app's agents: the sessions that carry its label."""

from contextlib import suppress
from dataclasses import dataclass, replace

from stayline.config.log import log
from stayline.engine.engine import Engine, Window
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, NotFound, StaylineError
from stayline.protocol.principal import Principal
from stayline.protocol.specs import SessionFilter, SessionSpec, Status
from stayline.protocol.views import ACTIVE, SessionInfo, SessionSummary
from stayline.server.dialects.agora import stand_ins
from stayline.server.dialects.agora.auth import STOPPING, TokenScope
from stayline.server.dialects.agora.errors import Refusal

APP_LABEL = "agora.app_id"
_FAREWELL_LABEL = "agora.farewell_seconds"  # A label, since an update cannot change metadata.
_IGNORED = "agora.ignored"
# A session is idle between its creation and its start. One idle for longer was left by a crash.
_JOINING_MS = 120_000


def ignored_in(info: SessionInfo) -> object:
    return info.metadata.get(_IGNORED, [])


def farewell_of(info: SessionInfo) -> float:
    try:
        return float(info.labels.get(_FAREWELL_LABEL, 0))
    except ValueError:  # The native API can write any label.
        return 0


def with_farewell(labels: dict[str, str], seconds: float) -> dict[str, str]:
    others = {name: value for name, value in labels.items() if name != _FAREWELL_LABEL}
    return others | {_FAREWELL_LABEL: f"{seconds:g}"} if seconds else others


@dataclass(frozen=True, slots=True)
class Agents:
    engine: Engine
    app_id: str
    who: Principal
    scope: TokenScope | None
    """Of the token that asks, which reaches no other channel."""

    async def join(self, spec: SessionSpec, farewell_s: float, ignored: list[str]) -> SessionInfo:
        assert spec.name
        if self.scope:
            self.scope.check(spec)
        await self._check_name(spec.name)
        agent_id = await self._create(spec, farewell_s, ignored)
        try:
            # The store orders joins that passed the first check together, on any worker.
            await self._check_name(spec.name, agent_id)
            await self.engine.execute(self.who, agent_id, commands.Start())
        except Refusal:
            await self.engine.delete(self.who, agent_id)
            raise
        except Exception:
            with suppress(StaylineError):
                if (await self.engine.info(self.who, agent_id)).status != "error":
                    await self.engine.execute(self.who, agent_id, commands.Stop())
            raise
        return await self.engine.info(self.who, agent_id)

    async def get(self, agent_id: str) -> SessionInfo:
        with suppress(NotFound):
            info = await self.engine.info(self.who, agent_id)
            if info.labels.get(APP_LABEL) == self.app_id:
                if self.scope:
                    self.scope.check(info)
                return info
        raise NotFound(f"This app has no agent '{agent_id}'.")

    async def command(self, agent_id: str, command: commands.Command) -> SessionInfo:
        """Returns the agent as it was before the command."""
        info = await self.get(agent_id)
        if info.status in ("stopped", "error"):
            raise NotFound(f"The agent '{agent_id}' has ended. Join again for a new one.")
        await self.engine.execute(self.who, agent_id, command)
        return info

    async def leave(self, agent_id: str) -> None:
        agents = replace(self, scope=None) if self.scope == STOPPING else self
        seconds = farewell_of(await agents.get(agent_id))
        graceful = 0 < seconds <= 600
        command = commands.HangUp(goodbye="", timeout=seconds) if graceful else commands.Stop()
        await agents.command(agent_id, command)

    async def page(
        self, window: Window, statuses: list[Status], channel: str | None, limit: int
    ) -> tuple[list[SessionSummary], int]:
        """Newest first, and how many there are on all pages."""
        if self.scope:
            if channel not in (None, self.scope.channel):
                return [], 0
            channel = self.scope.channel
        wanted = SessionFilter(
            labels={APP_LABEL: self.app_id}, status=statuses, channel=channel, limit=limit
        )
        page = await self.engine.find(self.who, wanted, window)
        total = await self.engine.count(self.who, wanted, window._replace(first_id=None))
        return page.sessions, total

    async def _create(self, spec: SessionSpec, farewell_s: float, ignored: list[str]) -> str:
        if ours := spec.labels.keys() & {APP_LABEL, _FAREWELL_LABEL}:
            raise InvalidRequest(f"labels: {min(ours)} is set by the server. Leave it out.")
        marks = {
            "labels": with_farewell({**spec.labels, APP_LABEL: self.app_id}, farewell_s),
            "metadata": spec.metadata | ({_IGNORED: list(ignored)} if ignored else {}),
        }
        spec = SessionSpec.model_validate({**dict(spec), **marks})
        replacements = stand_ins.warnings(spec, allowed=self.engine.config.agora.stand_ins)
        notes = [("stand_in", message) for message in replacements]
        if names := ", ".join(ignored):
            notes.append(("ignored_settings", f"These settings have no effect here: {names}."))
        try:
            agent_id = (await self.engine.create(self.who, spec, notes)).id
        except NotFound as error:
            raise InvalidRequest(f"pipeline_id: {error}") from None
        for message in replacements:
            log.warning(message, session=agent_id, code="stand_in")
        return agent_id

    async def _check_name(self, name: str, own_id: str | None = None) -> None:
        """A name belongs to the oldest agent that has it and has not ended."""
        wanted = SessionFilter(
            labels={APP_LABEL: self.app_id}, name=name, status=["idle", *ACTIVE], limit=1000
        )
        for holder in reversed((await self.engine.find(self.who, wanted)).sessions):
            if holder.id == own_id:
                return
            age_ms = self.engine.now_ms() - holder.created_at_ms
            if holder.status != "idle" or age_ms < _JOINING_MS:
                detail = f"The agent {holder.id} has this name. Stop it, or choose another name."
                raise Refusal(409, "TaskConflict", detail, agent_id=holder.id)
