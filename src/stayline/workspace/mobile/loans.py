"""Which workspace has which device. A loan ends with the run of the workspace that took it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stayline.workspace.client import Lost
from stayline.workspace.handle import WorkspaceHandle

_VERSION = 2
_LOCK = "mobile-loans"


class _Loan(NamedTuple):
    device: str
    instance_id: str


def held(handle: WorkspaceHandle) -> str | None:
    loan = _standing(handle).get(handle.session_id)
    return loan.device if loan else None


async def borrow(handle: WorkspaceHandle, devices: list[str]) -> str | None:
    """The device that it has already, or else the first of these that is free."""
    async with handle.node.lock(_LOCK):
        loans = _standing(handle)
        if loan := loans.get(handle.session_id):
            return loan.device
        if not (instance := handle.node.find(handle.session_id)):
            raise Lost
        lent = {loan.device for loan in loans.values()}
        if device := next((device for device in devices if device not in lent), None):
            _write(handle, loans | {handle.session_id: _Loan(device, instance.id)})
        return device


async def give_back(handle: WorkspaceHandle) -> None:
    async with handle.node.lock(_LOCK):
        loans = _standing(handle)
        if loans.pop(handle.session_id, None):
            _write(handle, loans)


def _ledger(handle: WorkspaceHandle) -> Path:
    return handle.node.shared / "mobile-loans.json"


def _standing(handle: WorkspaceHandle) -> dict[str, _Loan]:
    node, loans = handle.node, {}
    with suppress(FileNotFoundError, ValueError):
        if (ledger := json.loads(_ledger(handle).read_text()))["version"] == _VERSION:
            loans = {session: _Loan(*loan) for session, loan in ledger["loans"].items()}
    return {
        session: loan
        for session, loan in loans.items()
        if loan.device in node.settings.mobile_devices
        and (instance := node.find(session))
        and instance.id == loan.instance_id
    }


def _write(handle: WorkspaceHandle, loans: dict[str, _Loan]) -> None:
    draft = _ledger(handle).with_suffix(".new")
    draft.write_text(json.dumps({"version": _VERSION, "loans": loans}))
    draft.replace(_ledger(handle))
