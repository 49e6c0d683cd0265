"""What a workspace is made from, and what can be read about one."""

import posixpath
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from stayline.protocol.base import Input, Output
from stayline.protocol.fields import Name, Seconds, Secret, on_or_off

ROOT = "/workspace"
HOME = "/home/user"
WRITABLE = (ROOT, HOME, "/tmp")
_SYSTEM = re.compile(r"/(|home|(s?bin|lib(x?32|64)?|usr|etc|opt|proc|dev|sys)(/.*)?)", re.DOTALL)
MAX_CONTEXTS = 16
DEFAULT_TOOLS = ("shell", "run_code", "read_file", "write_file", "list_directory", "show_file")


def whole_path(path: str) -> str:
    """As the workspace reads it: from its root, or with `~/` from its user's home."""
    path = HOME + path[1:] if f"{path}/".startswith("~/") else path
    return posixpath.normpath(posixpath.join(ROOT, path))


def is_within(path: str, folder: str) -> bool:
    """Or is that folder. Both must be normalised."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


def _host_pattern(entry: str) -> str:
    pattern = r"(?:(?:\*\.)?[\w.-]{1,254}|\[[\da-f:]+\])(?::(\d{1,5}))?"
    found = re.fullmatch(pattern, entry := entry.lower(), re.ASCII)
    if not found or not 0 < int(found[1] or 1) < 2**16:
        raise ValueError("must be a host, such as example.org, *.example.com or 10.0.0.5:8080")
    return entry


def _writable_folder(path: str) -> str:
    whole = "/" + posixpath.normpath(posixpath.join(ROOT, path)).lstrip("/")
    if _SYSTEM.fullmatch(whole):
        raise ValueError(f"is the system's, and read-only. Use one in {', '.join(WRITABLE)}")
    return whole


def _folder_in_context(path: str) -> str:
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or any(len(name.encode()) > 255 for name in names):
        raise ValueError("must name a folder inside the context, such as notes/2026, with no '..'")
    return "/".join(names)


Argument = Annotated[str, Field(max_length=100_000), AfterValidator(_no_nul)]
InnerPath = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_no_nul)]
HostPattern = Annotated[str, Field(max_length=260), AfterValidator(_host_pattern)]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,255}$")]
ContextName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,127}$")]
Patterns = Annotated[list[InnerPath], Field(max_length=256)]
WritableFolder = Annotated[InnerPath, AfterValidator(_writable_folder)]
ContextFolder = Annotated[
    str, Field(max_length=1024), AfterValidator(_no_nul), AfterValidator(_folder_in_context)
]


class Limits(Input):
    """A limit that is given is enforced or refused. One that is left out is the server's."""

    memory_mb: int | None = Field(default=None, ge=32, le=2**24)
    cpus: float | None = Field(default=None, ge=0.01, le=1024)
    processes: int | None = Field(default=None, ge=16, le=2**22, description="Threads count too.")
    disk_mb: int | None = Field(default=None, ge=16, le=2**23)


def limits_in(*layers: Limits) -> dict[str, Any]:
    """The limits that are given, by name. A later layer wins."""
    return {name: value for layer in layers for name, value in layer if value is not None}


class ContextBinding(Input):
    """A context, and the folder that it is synced with. Patterns are as in a .gitignore file."""

    name: ContextName
    path: WritableFolder = ROOT
    source: ContextFolder = Field(default="", description="The context's folder. Else its top.")
    include: Patterns = Field(default_factory=list, description="If empty, everything.")
    exclude: Patterns = Field(default_factory=list)
    read_only: bool = Field(default=False, description="Synced in, and never out.")
    sync_at_start: bool = Field(default=True, description="Else it is synced in only when asked.")
    sync_at_stop: bool = Field(default=True, description="Else it is synced out only when asked.")
    sync_deletions: bool = Field(default=True, description="Else a sync out deletes nothing.")
    unpack: Literal["folder", "here"] | None = Field(
        default=None, description="Unpacks each zip that is synced in: a.zip into a/, or beside it."
    )
    keep_archives: bool = Field(default=True, description="In the workspace, once unpacked.")
    compress: bool = Field(default=False, description="Stores what is synced out compressed.")
    expire_after: float | None = Field(
        default=None, gt=0, le=10**9, description="Seconds until a file that is synced out expires."
    )
    expiring: Patterns = Field(default_factory=list, description="Which files. If empty, all.")


def is_saved_at_stop(binding: ContextBinding) -> bool:
    return binding.sync_at_stop and not binding.read_only


def _as_bindings(value: Any) -> Any:
    """Takes names, and a dict of folders by name."""
    if isinstance(value, dict) and not value.keys() & {"name", "path"}:
        return [{"name": name, "path": path} for name, path in value.items()]
    each = value if isinstance(value, list | tuple) else [value]
    return [{"name": one} if isinstance(one, str) else one for one in each]


Bindings = Annotated[
    list[ContextBinding], BeforeValidator(_as_bindings), Field(max_length=MAX_CONTEXTS)
]


def _as_tool_names(value: Any) -> Any:
    if isinstance(value, bool):
        return ["*"] if value else []
    return [value] if isinstance(value, str) else value


ToolNames = Annotated[list[Name], BeforeValidator(_as_tool_names), Field(max_length=128)]
MaxSteps = Annotated[int, Field(ge=1, le=500)]


class TaskSettings(Input):
    """For a task that does not say otherwise, which is any that the session's agent starts."""

    agent: Name | None = Field(default=None, description="Whose model works. Else the session's.")
    tools: ToolNames = Field(default=[*DEFAULT_TOOLS, "browser"])
    max_steps: MaxSteps = 30
    timeout: Seconds = 600
    vision: bool = Field(default=False, description="Screenshots are shown to the model.")


class Workspace(Input):
    """An isolated computer for a session."""

    image: Name | None = Field(default=None, description="By default, the host's tools.")
    home: str = Field(
        default=HOME,
        pattern=r"^/home/[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}$",
        description=f"$HOME. It is the same folder as {HOME}.",
    )
    writable: list[WritableFolder] = Field(
        default_factory=list, max_length=32, description="More folders on the workspace's disk."
    )
    contexts: Bindings = Field(default_factory=list)
    allow_hosts: list[HostPattern] = Field(default_factory=list, max_length=128)
    env: dict[VariableName, Secret] = Field(default_factory=dict, max_length=256)
    tools: ToolNames = Field(
        default=list(DEFAULT_TOOLS),
        description="What the agent may use: names of tools or of services, or * for all.",
    )
    tasks: TaskSettings = Field(default_factory=TaskSettings)
    limits: Limits = Field(default_factory=Limits)
    network: ContextName | None = Field(default=None, description="A private network to join.")
    enable_browser_replay: bool = Field(default=False, description="Record what the browser shows.")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        check_places(self, self.contexts)
        if not all(map(str.isprintable, added_folders(self))):
            raise ValueError("a writable folder's name cannot hold a control character")
        for value in self.env.values():
            _no_nul(value.get_secret_value())
        return self


def added_folders(spec: Workspace) -> list[str]:
    """Those of `writable` that lie in no other writable folder."""
    found = [*WRITABLE, spec.home]
    for folder in sorted(spec.writable):
        if not any(is_within(folder, outer) for outer in found):
            found.append(folder)
    return found[len(WRITABLE) + 1 :]


def place_of(spec: Workspace, binding: ContextBinding) -> str:
    """Its path, to compare with another's: the home folder has two names."""
    path = binding.path
    return HOME + path.removeprefix(spec.home) if is_within(path, spec.home) else path


def check_places(spec: Workspace, bindings: Sequence[ContextBinding]) -> None:
    """Raises `ValueError` unless each has a writable folder of its own."""
    paths = [place_of(spec, binding) for binding in bindings]
    folders = dict.fromkeys([*WRITABLE, spec.home, *added_folders(spec)])
    for path in paths:
        if paths.count(path) > 1:
            raise ValueError(f"two contexts are at {path}. Give each a path of its own")
        if not any(is_within(path, folder) for folder in folders):
            raise ValueError(
                f"{path} is read-only. A context must be in {', '.join(folders)}, or in a "
                "folder that the workspace is made with as `writable`"
            )


WorkspaceOption = Annotated[Workspace | None, BeforeValidator(on_or_off)]


class Enforced(Output):
    """What holds a workspace in. A limit that is None is not enforced."""

    isolation: str
    uid: int = Field(description="The host's user that its processes run as.")
    seccomp: bool
    memory_mb: int | None = None
    cpus: float | None = None
    processes: int | None = None
    disk_mb: int | None = None
    by: dict[str, str] = Field(description="The means of each limit, and of pausing.")


class WorkspaceInfo(Output):
    state: Literal["running", "paused", "stopped", "unreachable"]
    image: str
    instance_id: str | None = Field(description="New each time that it is started.")
    enforced: Enforced | None
    allow_hosts: list[str]
    contexts: list[str]
    tools: list[str]
    mcp_url: str | None = Field(description="None when embedded.")
    api_url: str | None = Field(description="None when embedded.")
    resource_url: str | None = Field(default=None, description="Opens the desktop's live view.")
    vpc_id: str = Field(default="", description="Its private network, if it is on one.")
    vpc_ip: str = Field(default="", description="Its address there.")
    enable_browser_replay: bool = False
    request_id: str = ""
