"""Where a login may be sent.

A remote's URL is in the repository's config, where any of the workspace's processes can put that of
a server of its own. So the hosts that the user has named are noted out of their reach.
"""

from contextlib import suppress

from stayline.net.allowlist import Hosts
from stayline.protocol.errors import Forbidden
from stayline.workspace.git.credentials import Credentials
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.services.tools import as_tool

_NOTE = "git-origins"


def note(handle: WorkspaceHandle, remote: Credentials) -> None:
    """One that a model names does not count."""
    if remote.origin and not as_tool.get() and remote.origin not in _noted(handle):
        with (handle.folder / _NOTE).open("a") as file:
            file.write(f"{remote.origin}\n")


def check(handle: WorkspaceHandle, remote: Credentials) -> None:
    """Until the user names one, the hosts that the workspace may reach will do."""
    noted = _noted(handle)
    if not (
        remote.origin in noted if noted else Hosts(handle.spec.allow_hosts).covers(*remote.place)
    ):
        raise Forbidden(
            f"The login was not sent, since this remote is at {remote.origin}, which no clone or "
            "add_remote of yours has named. If that is right, call add_remote with overwrite=True."
        )


def _noted(handle: WorkspaceHandle) -> list[str]:
    with suppress(FileNotFoundError):
        return (handle.folder / _NOTE).read_text().splitlines()
    return []
