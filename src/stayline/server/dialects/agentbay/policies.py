"""A request's `PersistenceDataList` as bindings, and the folders that AgentBay's users write in."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, Json, TypeAdapter, model_validator
from pydantic.alias_generators import to_camel

from stayline.protocol.workspace import MAX_CONTEXTS, ContextBinding, is_within
from stayline.server.dialects.agentbay import context_paths, contexts
from stayline.server.dialects.agentbay.calls import Action, unsupported

HOME = "/home/wuying"
_WRITABLE = ("/var/tmp", "/mnt", "/data")
_OURS_IN_HOME = ("/.venv", "/.browser")
_DAY_S = 86_400


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """The TypeScript client sends null for a part that it leaves out."""
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None}
        return given


class _Upload(_Part):
    """`archiveExcludePaths` keeps files out of a zip, to have a URL. Here all have one."""

    auto_upload: bool = True
    upload_mode: Literal["File", "Archive", "", None] = "File"


class _Download(_Part):
    auto_download: bool = True


class _Delete(_Part):
    sync_local_file: bool = True


class _Extract(_Part):
    extract: bool = True
    delete_src_file: bool = True
    extract_to_current_folder: bool = False


class _Recycle(_Part):
    lifecycle: str | None = Field(default=None, pattern=r"^(Lifecycle_(Forever|\d{1,3}Days?))?$")
    paths: list[str] | None = None

    @property
    def seconds(self) -> int | None:
        days = (self.lifecycle or "").removeprefix("Lifecycle_").partition("Day")[0]
        return int(days) * _DAY_S if days.isdecimal() else None

    def patterns(self, mount: str) -> list[str]:
        """The client's guide gives full paths. Any other is read as a white list's is."""
        paths = [context_paths.full(path) for path in self.paths or [""]]
        if any(is_within(mount, path) for path in paths):
            return []
        return [path.removeprefix(mount) if is_within(path, mount) else path for path in paths]


class _Mapping(_Part):
    path: str | None = None


class _WhiteList(_Part):
    path: str = ""
    exclude_paths: list[str] = Field(default_factory=list)
    is_path_regex: bool = False
    is_exclude_regex: bool = False


class _Lists(_Part):
    white_lists: list[_WhiteList] = Field(default_factory=list)


class _Policy(_Part):
    upload_policy: _Upload = Field(default_factory=_Upload)
    download_policy: _Download = Field(default_factory=_Download)
    delete_policy: _Delete = Field(default_factory=_Delete)
    recycle_policy: _Recycle = Field(default_factory=_Recycle)
    extract_policy: _Extract | None = None
    mapping_policy: _Mapping = Field(default_factory=_Mapping)
    bw_list: _Lists = Field(default_factory=_Lists)


class _Entry(_Part):
    context_id: str = Field(alias="ContextId")
    path: str = Field(alias="Path")
    policy: Json[_Policy] | None = Field(default=None, alias="Policy")
    type: str | None = Field(default=None, alias="Type")


_Entries = Annotated[list[_Entry], Field(max_length=MAX_CONTEXTS)]


def places(bound: Sequence[ContextBinding]) -> dict[str, object]:
    """The workspace's fields that make AgentBay's usual folders writable, and these contexts'."""
    return {"home": HOME, "writable": [*_WRITABLE, *(binding.path for binding in bound)]}


async def bindings(asked: Action) -> list[ContextBinding]:
    entries = asked.parsed("PersistenceDataList", TypeAdapter(_Entries), "[]")
    return [await _binding(asked, entry) for entry in entries]


async def _binding(asked: Action, entry: _Entry) -> ContextBinding:
    if entry.type == "mount":
        raise unsupported("beta_context_mounts", "Use context_syncs.")
    policy = entry.policy or _Policy()
    lists = policy.bw_list.white_lists
    if any(each.is_path_regex or each.is_exclude_regex for each in lists):
        raise unsupported("is_path_regex or is_exclude_regex", "List the paths.")
    name = await contexts.name_of(asked, entry.context_id)
    mount = ContextBinding(name=name, path=entry.path).path
    mapped = context_paths.full(policy.mapping_policy.path or mount)
    source = await context_paths.source_for(asked, name, mapped)
    extract = policy.extract_policy
    if extract == _Extract() and not await context_paths.was_made_by_client(asked, name):
        extract = None  # The client sends this unasked, and the context's zips are not its own.
    unpack = (
        extract and extract.extract and ("here" if extract.extract_to_current_folder else "folder")
    )
    include = [context_paths.full(each.path) for each in lists]
    exclude = [context_paths.full(f"{e.path}/{path}") for e in lists for path in e.exclude_paths]
    return ContextBinding(
        name=name,
        path=mount,
        source=source or "",
        include=[] if "/" in include else include,
        exclude=[*exclude, *(_OURS_IN_HOME if mount == HOME else ())],
        sync_at_start=policy.download_policy.auto_download,
        sync_at_stop=policy.upload_policy.auto_upload,
        sync_deletions=policy.delete_policy.sync_local_file,
        unpack=unpack or None,
        keep_archives=not (extract and extract.delete_src_file),
        compress=policy.upload_policy.upload_mode == "Archive",
        expire_after=policy.recycle_policy.seconds,
        expiring=policy.recycle_policy.patterns(mount),
    )
