"""The doctor's look at workspaces. It starts a real one."""

import secrets
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal, NoReturn

from stayline.cli._workspace import report
from stayline.config.extras import how_to_install
from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.protocol.errors import StaylineError, WorkspaceError
from stayline.protocol.operations.command import Run
from stayline.protocol.workspace import Limits, Workspace
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.images import Images
from stayline.workspace.images.host import HOST
from stayline.workspace.lifecycle import Lifecycle
from stayline.workspace.manager import Environment, WorkspaceManager

Verdict = Literal["ok", "warn", "FAIL"]
Finding = tuple[Verdict, str, str]
_HAS_KERNEL = "python3 -c 'import importlib.util as u; u.find_spec(\"ipykernel\").name'"
_OPTIONAL = {
    "desktop": {
        "Xtigervnc": "tigervnc-standalone-server",
        "xwininfo": "x11-utils",
        **{name: name for name in ("openbox", "xdotool", "wmctrl", "scrot")},
    },
    "live view": {"/usr/share/novnc/core/rfb.js": "novnc"},
    "browser": {"chromium": "chromium"},
}


async def workspaces(config: Config, folder: DataFolder) -> list[Finding]:
    """A machine that cannot have them fails only if an agent needs one."""
    needed = {name: agent.workspace for name, agent in config.offered().items() if agent.workspace}
    findings: list[Finding] = []
    # In a folder of its own, a running server does not take it for an orphan.
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=folder.path) as scratch:
        manager = None
        try:
            manager = WorkspaceManager(
                Environment(config, Path(scratch), b"", _no_sessions, _no_sessions)
            )
            manager.images = Images(folder.path)
            async for finding in _try_one(manager):
                findings.append(finding)
        except StaylineError as error:
            excused = isinstance(error, WorkspaceError) and not needed
            findings.append(("warn" if excused else "FAIL", "workspaces", str(error)))
        if manager:
            findings += [await _of_agent(manager, name, spec) for name, spec in needed.items()]
            await manager.close()
    return findings


async def _try_one(manager: WorkspaceManager) -> AsyncIterator[Finding]:
    if not manager.settings.enabled:
        yield "ok", "workspaces", "turned off by [workspace] enabled"
        return
    fixes = await manager.launcher.check(Limits())
    handle = manager.handle_for("doctor", f"ses_{secrets.token_hex(10)}", Workspace())
    lifecycle, image = Lifecycle(manager, handle), manager.settings.image
    try:
        await lifecycle.run()
        if not (done := await handle.call(Run(command="true"))).success:
            raise WorkspaceError(f"A command fails in the image '{image}': {done.as_text()}")
        has_kernel = (await handle.call(Run(command=_HAS_KERNEL))).success
        optional = [await _of_service(handle, *service) for service in _OPTIONAL.items()]
        assert handle.instance
        lines = report.lines([("image", image), *report.enforced(handle.instance.enforced)])
    finally:
        lifecycle.let_go()
        await manager.erase(handle.session_id)
    yield "ok", "workspaces", "".join(f"\n{line}" for line in lines)
    for fix in dict.fromkeys(fixes.values()):
        names = ", ".join(name for name in fixes if fixes[name] == fix)
        yield "warn", "workspace limits", f"Nothing enforces {names}. {fix}."
    if has_kernel:
        yield "ok", "Python kernel", "ipykernel is in the image"
    elif image == HOST:
        yield "warn", "Python kernel", how_to_install("workspace")
    else:
        build = f"stayline workspace image build ID -r requirements.txt --from {image}"
        yield "warn", "Python kernel", f"The image needs python3 and ipykernel. Add that: {build}"
    for finding in optional:
        yield finding


async def _of_service(handle: WorkspaceHandle, name: str, packages: dict[str, str]) -> Finding:
    """Few workspaces need these, so their absence is no warning."""
    looks = (f"(command -v {each} || test -f {each}) && echo {each}" for each in packages)
    present = (await handle.call(Run(command="; ".join(looks)))).stdout.splitlines()
    if missing := " ".join(packages[each] for each in packages if each not in present):
        return "ok", name, f"optional, and not in the image. On Debian, install {missing}"
    return "ok", name, "its programs are in the image"


async def _of_agent(manager: WorkspaceManager, name: str, spec: Workspace) -> Finding:
    subject = f"workspace of agent {name}"
    try:
        await manager.check(spec, by_operator=True)
    except StaylineError as error:
        return "FAIL", subject, str(error)
    return "ok", subject, f"image {spec.image or manager.settings.image}"


def _no_sessions(*asked: object) -> NoReturn:
    raise AssertionError("The doctor makes no links or tasks, which alone enter a session.")
