"""The phone. The client names an app by a shell command, of which only the package is used."""

import re
from typing import Literal

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.operations import mobile
from stayline.server.dialects.agentbay.calls import Call, Json, unsupported
from stayline.server.dialects.agentbay.tools.table import tool

_START = re.compile(r"(?:monkey -p |am start -n )?([\w.]+)(?:/([\w.$]+))?(?: -c [\w.]+)?(?: 1)?")
_STOP = re.compile(r"(?:am force-stop )?([\w.]+)")


@tool()
async def tap(call: Call, /, x: int, y: int) -> None:
    """Tap a point of the phone's screen."""
    await call.do(mobile.Tap(x=x, y=y))


@tool()
async def swipe(
    call: Call, /, start_x: int, start_y: int, end_x: int, end_y: int, duration_ms: int = 300
) -> None:
    """Swipe from one point of the phone's screen to another."""
    await call.do(
        mobile.Swipe(
            from_x=start_x, from_y=start_y, to_x=end_x, to_y=end_y, duration_ms=duration_ms
        )
    )


@tool()
async def send_key(call: Call, /, key: int) -> None:
    """Press a key of the phone, by its Android key code."""
    await call.do(mobile.PressKey(key=key))


@tool()
async def get_clickable_ui_elements(call: Call, /, timeout_ms: int = 2_000) -> list[Json]:
    """List what can be tapped on the phone's screen."""
    return _elements(await call.do(mobile.ListElements(clickable_only=True)))


@tool()
async def get_all_ui_elements(
    call: Call, /, timeout_ms: int = 2_000, format: Literal["json", "xml"] = "json"
) -> list[Json] | str:
    """List all that is on the phone's screen."""
    if format == "xml":
        return (await call.do(mobile.GetXml())).xml
    return _elements(await call.do(mobile.ListElements()))


@tool()
async def long_screenshot(call: Call, /, **options: object) -> None:
    """Not supported: swipe, and take a screenshot of each screen."""
    raise unsupported("beta_take_long_screenshot", "Swipe, and take a screenshot of each screen.")


async def input_text(call: Call, text: str) -> None:
    await call.do(mobile.TypeText(text=text))


async def screenshot(call: Call, format: str) -> mobile.MobileScreenshot:
    if format != "png":
        raise unsupported(f"a phone's screenshot as {format}", "Ask for png.")
    return await call.do(mobile.CaptureScreen())


async def installed_apps(call: Call, system: bool) -> list[Json]:
    return [
        {
            "name": package,
            "start_cmd": f"monkey -p {package} -c android.intent.category.LAUNCHER 1",
            "stop_cmd": f"am force-stop {package}",
        }
        for package in (await call.do(mobile.ListPackages(system=system))).packages
    ]


async def start_app(call: Call, command: str, activity: str) -> list[Json]:
    if not (found := _START.fullmatch(command.strip())):
        raise InvalidRequest("start_cmd must be a package, or `monkey -p PACKAGE 1`.")
    chosen = activity.rpartition("/")[2] or found[2]
    await call.do(mobile.StartPackage(package=found[1], activity=chosen))
    return [{"pname": found[1], "cmdline": command}]


async def stop_app(call: Call, command: str) -> None:
    if not (found := _STOP.fullmatch(command.strip())):
        raise InvalidRequest("stop_cmd must be a package, or `am force-stop PACKAGE`.")
    await call.do(mobile.StopPackage(package=found[1]))


def _elements(found: mobile.UiElements) -> list[Json]:
    return [
        {
            "index": index,
            "text": each.text or each.description,
            "className": each.class_name,
            "resourceId": each.resource_id,
            "type": "clickable" if each.clickable else "text",
            "bounds": f"{each.left},{each.top},{each.right},{each.bottom}",
        }
        for index, each in enumerate(found.elements)
    ]
