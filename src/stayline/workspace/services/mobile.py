"""The session's Android device. Whatever a caller gives reaches the device's shell quoted."""

import re
import shlex
import struct
from xml.etree import ElementTree

from stayline.protocol.errors import InvalidRequest, WorkspaceError
from stayline.protocol.operations import mobile as ops
from stayline.protocol.operations.base import Done
from stayline.workspace import mobile
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.mobile import loans
from stayline.workspace.services import serves

_KEYS = {"\n": "KEYCODE_ENTER", "\t": "KEYCODE_TAB"}
_LAUNCHER = "android.intent.category.LAUNCHER"
_DUMP = "/data/local/tmp/stayline-ui.xml"


async def _run(handle: WorkspaceHandle, *commands: list[object]) -> bytes:
    return await mobile.shell(handle, " && ".join(map(_quoted, commands)) or "true")


def _quoted(command: list[object]) -> str:
    return shlex.join(map(str, command))


@serves(ops.Tap)
async def tap(handle: WorkspaceHandle, op: ops.Tap) -> Done:
    await _run(handle, ["input", "tap", op.x, op.y])
    return Done()


@serves(ops.Swipe)
async def swipe(handle: WorkspaceHandle, op: ops.Swipe) -> Done:
    await _run(handle, ["input", "swipe", op.from_x, op.from_y, op.to_x, op.to_y, op.duration_ms])
    return Done()


@serves(ops.TypeText)
async def type_text(handle: WorkspaceHandle, op: ops.TypeText) -> Done:
    if other := re.search(r"[^ -~\n\t]", op.text):
        raise InvalidRequest(
            f"Android's `input text` cannot type {other[0]!r}. Give only printable ASCII, "
            "newlines and tabs. Nothing was typed."
        )
    # `input` reads %s as a space and has no escape for it, so the two are typed apart.
    pieces = filter(None, re.split(r"([\n\t])|(?<=%)(?=s)", op.text))
    await _run(handle, *map(_typing, pieces))
    return Done()


def _typing(piece: str) -> list[object]:
    if piece in _KEYS:
        return ["input", "keyevent", _KEYS[piece]]
    return ["input", "text", piece.replace(" ", "%s")]


@serves(ops.PressKey)
async def press(handle: WorkspaceHandle, op: ops.PressKey) -> Done:
    key = op.key if isinstance(op.key, int) else f"KEYCODE_{op.key.removeprefix('KEYCODE_')}"
    await _run(handle, ["input", "keyevent", key])
    return Done()


@serves(ops.CaptureScreen)
async def screenshot(handle: WorkspaceHandle, _: ops.CaptureScreen) -> ops.MobileScreenshot:
    data = await _run(handle, ["screencap", "-p"])
    if not data.startswith(b"\x89PNG\r\n\x1a\n") or len(data) < 24:
        raise WorkspaceError("The device gave no screenshot. The app in front may forbid one.")
    width, height = struct.unpack_from(">II", data, 16)
    return ops.MobileScreenshot(data=data, width=width, height=height)


@serves(ops.GetXml)
async def get_xml(handle: WorkspaceHandle, _: ops.GetXml) -> ops.UiXml:
    out = await _run(handle, ["rm", "-f", _DUMP], ["uiautomator", "dump", _DUMP], ["cat", _DUMP])
    # Starting at the root leaves out any DTD, and so any entity that could be expanded.
    _before, root, rest = out.decode(errors="replace").partition("<hierarchy")
    if not root:
        raise WorkspaceError("The device did not describe its screen. Try again when it is still.")
    return ops.UiXml(xml=root + rest)


@serves(ops.ListElements)
async def list_elements(handle: WorkspaceHandle, op: ops.ListElements) -> ops.UiElements:
    dump = await get_xml(handle, ops.GetXml())
    try:
        found = [_element(node) for node in ElementTree.fromstring(dump.xml).iter("node")]
    except (ElementTree.ParseError, ValueError) as error:
        raise WorkspaceError(f"The device's account of its screen is malformed: {error}") from None
    return ops.UiElements(elements=[it for it in found if it.clickable or not op.clickable_only])


def _element(node: ElementTree.Element) -> ops.UiElement:
    left, top, right, bottom = map(int, re.findall(r"-?\d+", node.get("bounds", "")))
    return ops.UiElement(
        text=node.get("text", ""),
        description=node.get("content-desc", ""),
        class_name=node.get("class", ""),
        resource_id=node.get("resource-id", ""),
        clickable=node.get("clickable") == "true",
        left=left,
        top=top,
        right=right,
        bottom=bottom,
    )


@serves(ops.ListPackages)
async def list_packages(handle: WorkspaceHandle, op: ops.ListPackages) -> ops.Packages:
    out = await _run(handle, ["pm", "list", "packages", *([] if op.system else ["-3"])])
    return ops.Packages(packages=sorted(re.findall(r"package:(\S+)", out.decode(errors="replace"))))


@serves(ops.StartPackage)
async def start_app(handle: WorkspaceHandle, op: ops.StartPackage) -> Done:
    command: list[object] = ["monkey", "-p", op.package, "-c", _LAUNCHER, 1]
    if op.activity:
        command = ["am", "start", "-n", f"{op.package}/{op.activity}"]
    out = await mobile.shell(handle, f"{_quoted(command)} 2>&1")  # `am` may fail with exit code 0.
    if failure := re.search(r"(?m)^(Error:|\*\* No activities).*", out.decode(errors="replace")):
        raise WorkspaceError(f"{op.package} did not start: {failure[0]}")
    return Done()


@serves(ops.StopPackage)
async def stop_app(handle: WorkspaceHandle, op: ops.StopPackage) -> Done:
    await _run(handle, ["am", "force-stop", op.package])
    return Done()


@serves(ops.ReleaseDevice)
async def release(handle: WorkspaceHandle, _: ops.ReleaseDevice) -> Done:
    await loans.give_back(handle)
    return Done()
