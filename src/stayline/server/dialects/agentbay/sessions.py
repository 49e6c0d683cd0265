"""The actions on sessions. One of AgentBay's is a session with a workspace and no conversation."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stayline.engine.engine import MAX_TOKEN_TTL_S
from stayline.protocol import commands
from stayline.protocol.errors import NotFound, StaylineError, SyncFailed, WrongState
from stayline.protocol.operations import context, fs, mobile
from stayline.protocol.specs import SessionFilter, SessionSpec, Status
from stayline.protocol.views import ACTIVE, SessionInfo
from stayline.protocol.workspace import is_within
from stayline.server.dialects.agentbay import contexts, policies, skills, tools
from stayline.server.dialects.agentbay.calls import (
    Action,
    Json,
    Page,
    action,
    image_of,
    is_mobile,
    session_scope,
    unsupported,
)

_CHANNEL = "agentbay"
_PAGE = 10
_SESSION_ID = re.compile(r"ses_[0-9a-f]{20}")
_STOCK_IMAGES = re.compile(
    r"(linux|code|browser|mobile)_latest"
    r"|(aio|code-space|browser-use|computer-use|mobile-use)-(ubuntu|debian|android)-.+"
)
_STATES: dict[Status, str] = {
    "starting": "RESUMING",
    "running": "RUNNING",
    "paused": "PAUSED",
    "stopping": "DELETING",
    "stopped": "DELETED",
    "error": "DELETED",
}
_REFUSED = {
    "McpPolicyId": "policy_id",
    "VpcResource": "is_vpc",
    "ExtraConfigs": "extra_configs, the settings of AgentBay's own Android build",
}


class Released(NotFound):
    """The session has stopped, which to this client is the same as gone."""


@asynccontextmanager
async def noticing_release(asked: Action) -> AsyncIterator[None]:
    """Tells a session that is gone from anything else that was not found."""
    try:
        yield
    except NotFound:
        if asked.session_id:
            try:
                await asked.info()
            except NotFound as error:
                raise Released(str(error)) from None
        raise


@action("CreateMcpSession")
async def create(asked: Action) -> Json:
    engine, who = asked.engine, asked.who
    for name, what in _REFUSED.items():
        if asked.fields.get(name, "").lower() not in ("", "false", "{}", "[]"):
            raise unsupported(what)
    image = asked.fields.get("ImageId") or "linux_latest"
    if image.lower().startswith(("windows", "computer-use-windows")):
        raise unsupported(f"Windows images, such as {image}", "Use linux_latest.")
    bindings = [*await policies.bindings(asked), *await skills.bindings(asked)]
    workspace = {
        **policies.places(bindings),
        "contexts": bindings,
        "allow_hosts": engine.config.workspace.allow_hosts,
        "network": asked.fields.get("NetworkId") or None,
        "enable_browser_replay": asked.flag("EnableRecord"),
    }

    def spec(ours: str | None) -> SessionSpec:
        return SessionSpec.model_validate(
            {
                "agent": None,
                "workspace": workspace | {"image": ours},
                "channel": _CHANNEL,
                "labels": asked.parsed("Labels"),
                "metadata": {"image_id": image, "replay": asked.flag("EnableRecord")},
                **_lifetime(asked),
            }
        )

    try:
        info = await engine.create(who, spec(image))
    except NotFound:
        if not _STOCK_IMAGES.fullmatch(image):
            raise
        info = await engine.create(who, spec(None))
    try:
        await engine.execute(who, info.id, commands.Start())
        if not any(is_within(contexts.TRANSFER_FOLDER, each.path) for each in bindings):
            await engine.operate(who, info.id, fs.MakeDirectory(path=contexts.TRANSFER_FOLDER))
        if is_mobile(image):  # Any call borrows the device, or says why there is none.
            await engine.operate(who, info.id, mobile.ListPackages())
    except StaylineError:
        await engine.delete(who, info.id, False)  # The client never learns its id.
        raise
    return _described(asked, await engine.info(who, info.id))


def _lifetime(asked: Action) -> dict[str, int]:
    if asked.flag("ManualRelease"):
        return {"idle_timeout": 0, "pause_timeout": 0}
    if "MaxRuntime" in asked.fields:  # Only this shows that Timeout is in minutes.
        idle, longest = asked.number("Timeout", 5), asked.number("MaxRuntime", 30)
        return {"idle_timeout": idle * 60, "max_duration": longest * 60}
    return {"idle_timeout": asked.number("Timeout", 300)}


def _described(asked: Action, info: SessionInfo) -> Json:
    if not (workspace := info.workspace):
        raise Released(f"The session {info.id} has no workspace.")
    if info.status not in ACTIVE:
        raise Released(f"The session {info.id} has been released.")
    link, view = f"{asked.base_url}/agentbay/sessions/{info.id}", workspace.resource_url or ""
    return {
        "Success": True,
        "SessionId": info.id,
        "Status": _STATES[info.status],
        "AppInstanceId": workspace.instance_id or "",
        "ResourceId": info.id,
        "ResourceUrl": view and f"{view}?resourceId={info.id}",
        "VpcId": workspace.vpc_id,
        "VpcIp": workspace.vpc_ip,
        "Token": asked.engine.scoped_token(asked.who, session_scope(info.id), MAX_TOKEN_TTL_S),
        "LinkUrl": link if asked.engine.config.agentbay.link_url else "",
        "WsUrl": f"ws{link.removeprefix('http')}/socket",
        "ToolList": tools.listed(),
    }


@action("GetSession")
async def get(asked: Action) -> Json:
    return _described(asked, await asked.info())


@action("GetSessionDetail")
async def get_status(asked: Action) -> Json:
    """The client's delete waits for FINISH, and not for DELETED."""
    try:
        status = (await asked.info()).status
    except NotFound:
        if not _SESSION_ID.fullmatch(asked.session_id):
            raise
        status = "stopped"  # A delete leaves nothing by which to tell it from one that never was.
    return {"Status": _STATES[status] if status in ACTIVE else "FINISH"}


@action("GetMcpResource")
async def get_resource(asked: Action) -> Json:
    found = _described(asked, await asked.info())
    desktop = {"ResourceId": found["ResourceId"]}
    return {
        "SessionId": found["SessionId"],
        "ResourceUrl": found["ResourceUrl"],
        "DesktopInfo": desktop,
    }


@action("ListSession")
async def list_sessions(asked: Action) -> Page:
    state, image = asked.fields.get("Status"), asked.fields.get("ImageId")
    statuses = [s for s in _STATES if (_STATES[s] == state if state else s in ACTIVE)]
    wanted = SessionFilter(status=statuses, labels=asked.parsed("Labels"), channel=_CHANNEL)
    if not statuses:
        return asked.page([], _PAGE)
    if image:  # No index has it, so all that match the rest are read.
        found, cursor = await _listed(asked, wanted)
        while cursor:
            more, cursor = await _listed(asked, wanted.model_copy(update={"cursor": cursor}))
            found += more
        return asked.page([each for each in found if each["ImageId"] == image], _PAGE)
    size, token = min(asked.number("MaxResults", 0) or _PAGE, 1000), asked.number("NextToken", 0)
    paging = {"limit": size, "cursor": str(token) if token else None}
    found, cursor = await _listed(asked, wanted.model_copy(update=paging))
    total = await asked.engine.count(asked.who, wanted)
    return Page(Data=found, NextToken=cursor or "", MaxResults=size, TotalCount=total, Count=total)


async def _listed(asked: Action, wanted: SessionFilter) -> tuple[list[Json], str | None]:
    """One page, and the cursor of the next."""
    page, found = await asked.engine.find(asked.who, wanted), []
    for summary in page.sessions:
        with suppress(NotFound):
            info = await asked.engine.info(asked.who, summary.id)
            if info.workspace:
                found.append(
                    {
                        "SessionId": info.id,
                        "SessionStatus": _STATES[summary.status],
                        "AppInstanceId": info.workspace.instance_id,
                        "ImageId": image_of(info),
                    }
                )
    return found, page.next_cursor


@action("DeleteSessionAsync", "ReleaseMcpSession")
async def delete(asked: Action) -> None:
    """A delete would erase the replay, so a session that has one is only stopped."""
    if (info := await asked.info()).metadata.get("replay"):
        await _stop_once_synced(asked, info)
        return
    try:
        await asked.engine.delete(asked.who, asked.session_id, sync_context=True)
    except SyncFailed as error:
        route = f"DELETE /api/v1/sessions/{info.id}?sync_context=false"
        raise SyncFailed(f"{error} This client always syncs, so for that use {route}.") from None


async def _stop_once_synced(asked: Action, info: SessionInfo) -> None:
    """A stop goes ahead though its sync fails, and this client cannot start a session again."""
    if info.status == "paused":
        await _execute(asked, commands.Resume())
    if info.status in ("paused", "running"):
        for bound in (await asked.do(context.List())).contexts:
            if bound.sync_at_stop and not bound.read_only:
                await asked.do(context.Sync(direction="out", path=bound.path))
    await _execute(asked, commands.Stop())


@action("RefreshSessionIdleTime")
async def keep_alive(asked: Action) -> None:
    await _execute(asked, commands.KeepAlive())


@action("PauseSessionAsync")
async def pause(asked: Action) -> None:
    if (await asked.info()).status == "paused":
        raise WrongState(f"The session {asked.session_id} is already paused.")
    await _execute(asked, commands.Pause())


@action("ResumeSessionAsync")
async def resume(asked: Action) -> None:
    await _execute(asked, commands.Resume())


@action("SetLabel")
async def set_labels(asked: Action) -> None:
    await _execute(asked, commands.Update(labels=asked.parsed("Labels")))


@action("GetLabel")
async def get_labels(asked: Action) -> Json:
    return {"Labels": json.dumps((await asked.info()).labels)}


@action("GetVolume", "ListVolumes", "DeleteVolume")
async def volumes(asked: Action) -> None:
    raise unsupported(f"volumes ({asked.text('Action')})", "Keep the files in a context.")


@action("ApplyMqttToken", "HandleAIEngineMessage")
async def messages(asked: Action) -> None:
    raise unsupported(asked.text("Action"), "Give tasks to session.agent.")


async def _execute(asked: Action, command: commands.Command) -> None:
    await asked.engine.execute(asked.who, asked.session_id, command)
