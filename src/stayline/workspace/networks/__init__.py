"""Private networks. Each two members are joined by a virtual cable, so the kernel carries all.

No worker has a part in a network once a member is wired, and its cables go when it ends.
"""

import asyncio
import hashlib
import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from stayline.protocol.errors import Unavailable, Unsupported
from stayline.workspace.client import Lost
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.launcher import Instance
from stayline.workspace.node import Node

_NOTE, _VERSION = "network.json", 1
_WIRING = Path(__file__).with_name("wiring.py")
_WIRING_S = 30


@dataclass(frozen=True, slots=True)
class Member:
    session_id: str
    instance: Instance


def id_of(project: str, name: str) -> str:
    return f"net_{hashlib.sha256(json.dumps([project, name]).encode()).hexdigest()[:24]}"


def address_of(session_id: str) -> str:
    first, second, third = hashlib.sha256(session_id.encode()).digest()[:3]
    return f"10.{first}.{second}.{1 + third % 254}"


def members(node: Node, network: str) -> dict[str, Member]:
    """Those that run or are paused, by address."""
    found = {}
    for session_id in node.running():
        with suppress(FileNotFoundError, ValueError):  # It is on none, or has yet to join.
            note = json.loads((node.folder_of(session_id) / _NOTE).read_text())
            instance = node.find(session_id) if note["network"] == network else None
            if instance and instance.id == note["instance"]:
                found[address_of(session_id)] = Member(session_id, instance)
    return found


def reaches(handle: WorkspaceHandle, host: str) -> bool:
    """Whether this is the address of a member of the workspace's network, itself included."""
    if not (handle.spec.network and host.startswith("10.")):
        return False
    return host in members(handle.node, id_of(handle.project, handle.spec.network))


async def join(handle: WorkspaceHandle, name: str) -> None:
    """Can be repeated, and finishes what a worker that died had begun."""
    network, address = id_of(handle.project, name), address_of(handle.session_id)
    async with handle.node.lock(network):
        others = members(handle.node, network)
        if holder := others.get(address):
            if holder.session_id == handle.session_id:
                return
            raise Unavailable(f"{address} is taken on the network {name}. Create another session.")
        if not (instance := handle.instance):
            raise Lost
        instances = {at: member.instance for at, member in others.items()}
        await asyncio.to_thread(_wire, address, instance, instances)
        note = {"version": _VERSION, "network": network, "instance": instance.id}
        (handle.folder / _NOTE).write_text(json.dumps(note))


def _wire(address: str, newcomer: Instance, others: dict[str, Instance]) -> None:
    with ExitStack() as opened:
        namespaces = {}
        try:
            for at, instance in ({address: newcomer} | others).items():
                if (fd := instance.open_network()) is not None:
                    opened.callback(os.close, fd)
                    namespaces[at] = fd
            if address not in namespaces:
                raise Lost
            done = subprocess.run(
                [sys.executable, "-I", "-S", _WIRING, json.dumps(namespaces)],
                pass_fds=list(namespaces.values()),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_WIRING_S,
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(f"The network was not set up in {_WIRING_S} s. Try again.") from None
        except PermissionError as error:
            raise _unsupported(str(error)) from None
    if done.returncode:
        raise _unsupported(done.stderr.strip().rpartition("\n")[2])


def _unsupported(why: str) -> Unsupported:
    return Unsupported(
        f"A private network cannot be set up on this machine ({why}). It needs the kernel's veth "
        "module, and a server that runs as root needs CAP_NET_ADMIN and CAP_SYS_PTRACE."
    )
