"""The actions on sessions. One of AgentBay's is a session with a workspace and no conversation."""

import json
import secrets
from contextlib import suppress

from stayline.engine.auth.authenticator import MAX_TOKEN_TTL_S
from stayline.protocol import commands
from stayline.protocol.errors import NotFound, StaylineError, SyncFailed
from stayline.protocol.operations import context, network, system
from stayline.protocol.specs import SessionFilter, SessionSpec, Status
from stayline.protocol.views import ACTIVE, SessionInfo
from stayline.server.dialects.agentbay import policies, tools
from stayline.server.dialects.agentbay.calls import (
    MOBILE_IMAGE,
    Action,
    Json,
    Page,
    action,
    image_of,
    session_scope,
    unsupported,
)
from stayline.server.dialects.agentbay.tools import browser

_CHANNEL = "agentbay"
_PAGE = 10
_STOCK_IMAGES = ("linux_latest", "code_latest", "browser_latest", MOBILE_IMAGE)
_STATES: dict[Status, str] = {
    "starting": "RESUMING",
    "running": "RUNNING",
    "paused": "PAUSED",
    "stopping": "DELETING",
    "stopped": "DELETED",
    "error": "DELETED",
}
_PLAIN = {"https": "http", "wss": "ws"}
_REFUSED = {
    "McpPolicyId": "policy_id",
    "LoadSkill": "load_skills",
    "Skills": "skill_names",
    "VpcResource": "is_vpc",
    "ExtraConfigs": "extra_configs, the settings of AgentBay's own Android build",
}


class Released(NotFound):
    """The session has stopped, which to this client is the same as gone."""


@action("CreateMcpSession")
async def create(asked: Action) -> Json:
    engine, who = asked.engine, asked.who
    for name, what in _REFUSED.items():
        if asked.fields.get(name, "").lower() not in ("", "false", "{}", "[]"):
            raise unsupported(what)
    image = asked.fields.get("ImageId") or "linux_latest"
    if image.lower().startswith("windows"):
        raise unsupported(f"Windows images, such as {image}", "Use linux_latest.")
    bindings, notes = await policies.bindings(asked)
    workspace = {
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
        info = await engine.create(who, spec(image), notes)
    except NotFound:
        if image not in _STOCK_IMAGES:
            raise
        info = await engine.create(who, spec(None), notes)
    try:
        await engine.execute(who, info.id, commands.Start())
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
    link = f"{asked.base_url}/agentbay/sessions/{info.id}"
    return {
        "Success": True,
        "SessionId": info.id,
        "Status": _STATES[info.status],
        "AppInstanceId": workspace.instance_id or "",
        "ResourceUrl": workspace.resource_url or "",
        "VpcId": workspace.vpc_id,
        "VpcIp": workspace.vpc_ip,
        "Token": asked.engine.door.scoped_token(asked.who, session_scope(info.id), MAX_TOKEN_TTL_S),
        "LinkUrl": link,
        "WsUrl": f"ws{link.removeprefix('http')}/socket",
        "ToolList": tools.listed(),
    }


@action("GetSession")
async def get(asked: Action) -> Json:
    return _described(asked, await asked.info())


@action("GetSessionDetail")
async def get_status(asked: Action) -> Json:
    """The client's delete waits for FINISH, and not for DELETED."""
    status = (await asked.info()).status
    return {"Status": _STATES[status] if status in ACTIVE else "FINISH"}


@action("GetMcpResource")
async def get_resource(asked: Action) -> Json:
    found = _described(asked, await asked.info())
    return {name: found[name] for name in ("SessionId", "ResourceUrl")}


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
        bindings = (await asked.do(context.List())).contexts
        if not all(bound.read_only for bound in bindings):
            await asked.do(context.Sync(direction="out"))
    await _execute(asked, commands.Stop())


@action("RefreshSessionIdleTime")
async def keep_alive(asked: Action) -> None:
    await _execute(asked, commands.KeepAlive())


@action("PauseSessionAsync")
async def pause(asked: Action) -> None:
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


@action("GetLink")
async def get_link(asked: Action) -> Json:
    if asked.fields.get("Option") or asked.fields.get("ProtocolType") == "adb":
        raise unsupported("a link's options, or links to adb", "Use session.mobile.")
    if "Port" not in asked.fields:
        return await browser.cdp_link(asked)
    # The client asks for https and wss whatever the port speaks. TLS is the links' own setting.
    protocol = asked.fields.get("ProtocolType", "http")
    wanted = {"port": asked.number("Port", 0), "protocol": _PLAIN.get(protocol, protocol)}
    return {"Url": (await asked.do(system.GetLink.model_validate(wanted))).url}


@action("CreateNetwork")
async def create_network(asked: Action) -> Json:
    """A network exists once it is named. There is no token, since only workspaces can join."""
    name = asked.fields.get("NetworkId") or f"net-{secrets.token_hex(8)}"
    found = await asked.do(network.DescribeNetwork(name=name))
    return {"NetworkId": found.name, "NetworkToken": ""}


@action("DescribeNetwork")
async def describe_network(asked: Action) -> Json:
    found = await asked.do(network.DescribeNetwork(name=asked.text("NetworkId")))
    return {"Online": bool(found.members)}


@action("GetAdbLink")
async def get_adb_link(asked: Action) -> None:
    raise unsupported("get_adb_url", "A device is lent to one session: use session.mobile.")


@action("GetSkillMetaData", "ListSkillMetaData", "BindContextSkillAsync", "UnbindContextSkillAsync")
async def skills(asked: Action) -> None:
    raise unsupported("AgentBay's skills", "Keep their files in a context.")


async def _execute(asked: Action, command: commands.Command) -> None:
    await asked.engine.execute(asked.who, asked.session_id, command)
