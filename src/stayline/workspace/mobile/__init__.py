"""Android devices, which the server drives through `adb`."""

import hashlib

from stayline.protocol.errors import Forbidden, Unavailable, Unsupported
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.mobile import adb, loans


async def shell(handle: WorkspaceHandle, line: str) -> bytes:
    """Runs a line on the session's device. With none yet, it borrows one that can be reached."""
    if not (untried := list(handle.node.settings.mobile_devices)):
        raise Unsupported(
            "No mobile device is registered. The operator can list some in "
            "[workspace] mobile_devices."
        )
    if handle.project not in handle.node.settings.mobile_projects:
        raise Forbidden(
            "A device keeps what its last user left on it, so none is lent to the project "
            f"'{handle.project}'. The operator can list that in [workspace] mobile_projects."
        )
    adb.program()  # Before anything is borrowed.
    (home := handle.node.shared / "adb").mkdir(exist_ok=True)
    failure = Unavailable(
        "Every mobile device is lent to another session. Try again when one has ended or called "
        "`mobile.release()`."
    )
    had = loans.held(handle)
    while device := await loans.borrow(handle, untried):
        async with handle.node.lock(_lock_for(device)):
            if loans.held(handle) != device:  # The loan ended while this call waited.
                continue
            try:
                return await adb.shell(device, line, home)
            except adb.Unreachable as error:
                if device == had:  # Its apps and its screen are on that one.
                    raise
                await loans.give_back(handle)
                untried, failure = [other for other in untried if other != device], error
    raise failure


def _lock_for(device: str) -> str:
    """An adb server claims every USB device, so those share one lock."""
    name = hashlib.sha256(device.encode()).hexdigest()[:16] if adb.on_network(device) else "usb"
    return f"mobile-{name}"
