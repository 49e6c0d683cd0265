"""Skills. Each is a folder of the project's context `skills`, with a SKILL.md in it."""

import re

from pydantic import TypeAdapter

from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import FileMissing, InvalidRequest, NotFound
from stayline.protocol.operations import contexts
from stayline.protocol.places import ContextFile
from stayline.protocol.workspace import ContextBinding
from stayline.server.dialects.agentbay.calls import Action, Call, Json, action, unsupported
from stayline.server.dialects.agentbay.policies import HOME

_CONTEXT, _FOLDER = "skills", f"{HOME}/skills"
_MAX_SKILLS = 1_000
_HEAD_BYTES = 2**14
_NAMES = TypeAdapter(list[str])
# AgentBay's guide asks for a `description:` line, in a header that need not be valid YAML.
_DESCRIPTION = re.compile(r"^description:[ \t]*(?:[>|][+-]?)?(.*(?:\n[ \t].*)*)", re.MULTILINE)


async def bindings(asked: Action) -> list[ContextBinding]:
    """For a new session that loads skills."""
    if not asked.flag("LoadSkill"):
        return []
    stored, names = await _folders(asked), asked.parsed("Skills", _NAMES, "[]")
    for name in names:
        if name not in stored:
            where = f"The context '{_CONTEXT}' has no folder {name}."
            raise NotFound(f"There is no such skill. {where} {did_you_mean(name, stored)}")
    include = [f"/{name}" for name in names]
    binding = ContextBinding(name=_CONTEXT, path=_FOLDER, include=include, read_only=True)
    return [binding] if stored else []


@action("GetSkillMetaData")
async def get_metadata(asked: Action) -> Json:
    return {"SkillPath": _FOLDER, "MetaDataList": await _described(asked, "SkillGroupIds")}


@action("ListSkillMetaData")
async def list_metadata(asked: Action) -> list[Json]:
    return await _described(asked, "SkillIdList")


@action("BindContextSkillAsync", "UnbindContextSkillAsync")
async def bind_context(asked: Action) -> None:
    raise unsupported("binding skills to a context", "Create the session with load_skills.")


async def _described(asked: Action, choice: str) -> list[Json]:
    wanted, found = asked.parsed(choice, _NAMES, "[]"), []
    for name in await _folders(asked):
        if (name in wanted or not wanted) and (head := await _head_of(asked, name)) is not None:
            line = _DESCRIPTION.search(head)
            text = re.sub(r"""^(["'])(.*)\1$""", r"\2", " ".join(line[1].split()) if line else "")
            found.append({"Name": name, "SkillId": name, "Description": text})
    return found


async def _folders(call: Call) -> list[str]:
    try:
        listing = await call.do(contexts.ListFiles(name=_CONTEXT, limit=_MAX_SKILLS))
    except NotFound:
        return []
    if listing.truncated:
        raise InvalidRequest(f"The context '{_CONTEXT}' may hold {_MAX_SKILLS} skills at most.")
    return [entry.name for entry in listing.entries if entry.is_dir]


async def _head_of(call: Call, name: str) -> str | None:
    head, place = b"", ContextFile(_CONTEXT, f"{name}/SKILL.md")
    try:
        async with call.engine.download(call.who, place) as download:
            async for chunk in download.chunks:
                if len(head := head + chunk) >= _HEAD_BYTES:
                    break
    except FileMissing:
        return None
    return head[:_HEAD_BYTES].decode("utf-8-sig", "replace")
