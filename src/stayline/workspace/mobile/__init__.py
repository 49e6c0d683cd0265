"""Android devices, which the server drives through `adb`."""

import hashlib

from stayline.protocol.errors import Forbidden, Unavailable, Unsupported
from stayline.workspace.box import Box
from stayline.workspace.mobile import adb, loans


async def shell(box: Box, line: str) -> bytes:
    """Runs a line on the session's device. With none yet, it borrows one that can be reached."""
    if not (untried := list(box.keeper.settings.mobile_devices)):
        raise Unsupported(
            "No mobile device is registered. The operator can list some in "
            "[workspace] mobile_devices."
        )
    if box.project not in box.keeper.settings.mobile_projects:
        raise Forbidden(
            "A device keeps what its last user left on it, so none is lent to the project "
            f"'{box.project}'. The operator can list that in [workspace] mobile_projects."
        )
    adb.program()  # Before anything is borrowed.
    (home := box.keeper.shared / "adb").mkdir(exist_ok=True)
    failure = Unavailable(
        "Every mobile device is lent to another session. Try again when one has ended or called "
        "`mobile.release()`."
    )
    had = loans.held(box)
    while device := await loans.borrow(box, untried):
        async with box.keeper.turn(_turn_of(device)):
            if loans.held(box) != device:  # The loan ended while this call waited.
                continue
            try:
                return await adb.shell(device, line, home)
            except adb.Unreachable as error:
                if device == had:  # Its apps and its screen are on that one.
                    raise
                await loans.give_back(box)
                untried, failure = [other for other in untried if other != device], error
    raise failure


def _turn_of(device: str) -> str:
    """An adb server claims every USB device, so those share one turn."""
    name = hashlib.sha256(device.encode()).hexdigest()[:16] if adb.on_network(device) else "usb"
    return f"mobile-{name}"
