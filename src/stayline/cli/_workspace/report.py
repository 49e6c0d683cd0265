"""Puts a workspace into words."""

from stayline.protocol.workspace import Enforced, Limits, WorkspaceInfo

Row = tuple[str, str]


def about(box: WorkspaceInfo) -> list[Row]:
    rows = [
        ("state", box.state),
        ("image", box.image),
        ("instance", box.instance_id),
        *(enforced(box.enforced) if box.enforced else ()),
        ("network", ", ".join(box.allow_hosts) or "none"),
        ("contexts", ", ".join(box.contexts)),
        ("tools", ", ".join(box.tools)),
        ("api", box.api_url),
        ("mcp", box.mcp_url),
    ]
    return [(name, text) for name, text in rows if text]


def enforced(held: Enforced) -> list[Row]:
    seccomp = "with" if held.seccomp else "without"
    rows = [("isolation", f"{held.isolation}, as user {held.uid}, {seccomp} seccomp")]
    for name in Limits.model_fields:
        limit = getattr(held, name)
        rows.append((name, f"{limit}, by {held.by.get(name)}" if limit else "not enforced"))
    return [*rows, ("pause", f"by {held.by.get('pause')}")]


def lines(rows: list[Row]) -> list[str]:
    return [f"{name:<11}{text}" for name, text in rows]
