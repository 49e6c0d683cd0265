"""The desktop. On the mobile image, the tools that both have go to the phone."""

import base64
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal, get_args

from stayline.protocol.errors import FileMissing, WorkspaceError
from stayline.protocol.operations import command, computer, fs
from stayline.protocol.operations.base import Done, Operation
from stayline.protocol.operations.mobile import MobileScreenshot
from stayline.protocol.places import WorkspaceFile
from stayline.server.dialects.agentbay import contexts
from stayline.server.dialects.agentbay.calls import Call, Json, unsupported
from stayline.server.dialects.agentbay.tools import mobile
from stayline.server.dialects.agentbay.tools.table import tool

_SCREENSHOTS = "/var/tmp/screenshots"
_SCREENSHOT_MS = 3_600_000


@tool()
async def click_mouse(
    call: Call, /, x: int, y: int, button: computer.Button | Literal["double_left"] = "left"
) -> None:
    """Click at a point of the screen."""
    if button == "double_left":
        await call.do(computer.Click(x=x, y=y, count=2))
    else:
        await call.do(computer.Click(x=x, y=y, button=button))


def _as_it_is(name: str, kind: type[Operation[Done]], about: str = "") -> None:
    @tool(name, about=kind.__doc__ or about, takes=kind)
    async def forward(call: Call, /, **arguments: object) -> None:
        await call.do(kind.model_validate(arguments))


def _window_tool(action: computer.WindowAction) -> None:
    @tool(f"{action}_window", about=f"{action.capitalize()} a window.")
    async def control(call: Call, /, window_id: int) -> None:
        await call.do(computer.ControlWindow(window_id=window_id, action=action))


_as_it_is("move_mouse", computer.Move)
_as_it_is("drag_mouse", computer.Drag)
_as_it_is("scroll", computer.Scroll)
_as_it_is("press_keys", computer.Press)
_as_it_is("release_keys", computer.Release)
_as_it_is("resize_window", computer.ResizeWindow, "Resize a window.")
for _action in get_args(computer.WindowAction):
    _window_tool(_action)


@tool()
async def input_text(call: Call, /, text: str) -> None:
    """Type text."""
    if await call.is_mobile():
        await mobile.input_text(call, text)
    else:
        await call.do(computer.Type(text=text))


@tool()
async def get_cursor_position(call: Call, /) -> Json:
    """Get where the mouse pointer is."""
    at = await call.do(computer.GetPosition())
    return {"x": at.x, "y": at.y}


@tool()
async def get_screen_size(call: Call, /) -> Json:
    """Get the screen's size in pixels."""
    size = await call.do(computer.GetScreenSize())
    return {"width": size.width, "height": size.height, "dpiScalingFactor": 1.0}


@tool()
async def screenshot(call: Call, /, format: Literal["png", "jpeg"] = "png") -> Json:
    """Take a screenshot, and get it in base64."""
    shot = await _capture(call, format)
    return {
        "type": "image",
        "mime_type": f"image/{format}",
        "data": base64.b64encode(shot.data).decode(),
        "width": shot.width,
        "height": shot.height,
    }


@tool()
async def system_screenshot(call: Call, /) -> str:
    """Take a screenshot, and get a URL that gives it for an hour."""

    async def picture() -> AsyncIterator[bytes]:
        yield shot.data

    shot, path = await _capture(call, "png"), f"{_SCREENSHOTS}/{secrets.token_hex(8)}.png"
    with suppress(FileMissing):
        for old in (await call.do(fs.List(path=_SCREENSHOTS))).entries:
            if old.modified_at_ms + _SCREENSHOT_MS < call.engine.now_ms():
                await call.do(fs.Delete(path=old.path))
    await call.engine.upload(call.who, WorkspaceFile(call.session_id, path), picture())
    return contexts.workspace_file_url(call, path)


async def _capture(
    call: Call, format: Literal["png", "jpeg"]
) -> MobileScreenshot | computer.Screenshot:
    if await call.is_mobile():
        return await mobile.screenshot(call, format)
    return await call.do(computer.TakeScreenshot(format=format))


@tool()
async def list_root_windows(call: Call, /, timeout_ms: int = 3_000) -> list[Json]:
    """List the desktop's windows."""
    return list(map(_window, (await call.do(computer.ListWindows())).windows))


@tool()
async def get_active_window(call: Call, /) -> Json | str:
    """Get the window that has the focus."""
    window = (await call.do(computer.GetActiveWindow())).window
    return _window(window) if window else ""


@tool()
async def focus_mode(call: Call, /, on: bool) -> None:
    """Not supported: use activate_window."""
    if on:
        raise unsupported("focus_mode", "Use activate_window.")


@tool()
async def get_installed_apps(
    call: Call, /, start_menu: bool = True, desktop: bool = False, ignore_system_app: bool = True
) -> list[Json]:
    """List the installed apps, with the commands that start them."""
    if await call.is_mobile():
        return await mobile.installed_apps(call, not ignore_system_app)
    apps = (await call.do(computer.ListInstalledApps())).apps
    return [{"name": a.name, "start_cmd": a.command, "work_directory": a.cwd} for a in apps]


@tool()
async def start_app(
    call: Call, /, start_cmd: str, work_directory: str | None = None, activity: str = ""
) -> list[Json]:
    """Start an app by its command."""
    if await call.is_mobile():
        return await mobile.start_app(call, start_cmd, activity)
    if activity:
        raise unsupported("activity on a desktop")
    return _processes(await call.do(computer.StartApp(command=start_cmd, cwd=work_directory)))


@tool()
async def list_visible_apps(call: Call, /) -> list[Json]:
    """List the apps that have a window."""
    return _processes(await call.do(computer.ListVisibleApps()))


@tool()
async def stop_app_by_pname(call: Call, /, pname: str) -> None:
    """Stop an app by the name of its process."""
    await call.do(computer.StopApp(app=pname))


@tool()
async def stop_app_by_pid(call: Call, /, pid: int) -> None:
    """Stop an app by the id of its process."""
    await call.do(computer.StopApp(app=pid))


@tool()
async def stop_app_by_cmd(call: Call, /, stop_cmd: str) -> None:
    """Stop an app by its stop command."""
    if await call.is_mobile():
        await mobile.stop_app(call, stop_cmd)
    elif not (done := await call.do(command.Run(command=stop_cmd))).success:
        raise WorkspaceError(done.as_text())


def _window(window: computer.Window) -> Json:
    return {
        "window_id": window.id,
        "window_title": window.title,
        "absolute_upper_left_x": window.x,
        "absolute_upper_left_y": window.y,
        "width": window.width,
        "height": window.height,
        "pid": window.pid,
    }


def _processes(running: computer.RunningApps) -> list[Json]:
    return [{"pname": app.name, "pid": app.pid, "cmdline": app.command} for app in running.apps]
