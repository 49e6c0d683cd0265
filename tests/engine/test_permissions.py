"""Every operation of the engine, tried by every kind of principal."""

import asyncio
import inspect
from contextlib import suppress
from pathlib import Path
from typing import get_args

import pytest

from stayline.config.settings import Config
from stayline.engine.engine import Engine
from stayline.protocol import commands as c
from stayline.protocol.errors import Forbidden, StaylineError
from stayline.protocol.operations import fs
from stayline.protocol.places import ContextFile, Replay, ShownFile, WorkspaceFile
from stayline.protocol.principal import Kind, Principal
from stayline.protocol.specs import SessionFilter, SessionSpec
from stayline.testing import ScriptedThink

LATER_MS = 2**60


def principals(session_id):
    return {
        "operator": Principal("operator"),
        "client": Principal("client"),
        "grant": Principal("grant"),
        "guest": Principal("guest"),
        "grantee": Principal("grantee", session_id=session_id, expires_at_ms=LATER_MS),
        "caller": Principal("caller", session_id=session_id, expires_at_ms=LATER_MS),
        "another's grantee": Principal("grantee", session_id="ses_x", expires_at_ms=LATER_MS),
        "another's caller": Principal("caller", session_id="ses_x", expires_at_ms=LATER_MS),
    }


NOBODY = set()
OPERATOR = {"operator"}
KEYS = {"operator", "client"}
ITS_CONTROLLERS = KEYS | {"grantee"}
ITS_PARTIES = ITS_CONTROLLERS | {"caller"}
EVERYONE = set(principals(""))


class Answers:
    def __init__(self):
        self.events = []
        self.send_event = self.events.append

    async def drain(self):
        pass

    def close(self):
        pass


def connecting(message=None, **hello):
    """Connects, and sends the message. A refusal that comes as an event is raised."""

    async def attempt(engine, who, session_id):
        answers = Answers()
        connection = await engine.connect(who, session_id, c.Hello(**hello), answers)
        if message:
            connection.receive(message)
            await asyncio.sleep(0.1)
        if any(e.type == "rejected" and e.code == Forbidden.code for e in answers.events):
            raise Forbidden("rejected")

    return attempt


def executing(command):
    return lambda engine, who, session_id: engine.execute(who, session_id, command)


def creating(**spec):
    return lambda engine, who, _: engine.create(who, SessionSpec.model_validate(spec))


def opening(**spec):
    return lambda engine, who, _: engine.open_call(who, SessionSpec.model_validate(spec))


def downloading(source):
    async def attempt(engine, who, session_id):
        async with engine.download(who, source(session_id)):
            pass

    return attempt


NAMED = {"extends": "desk"}
OWN = {"text_only": True, "instructions": "Be brief."}
TRANSFERS = {"transfers": {"sales": {"number": "+15550100100"}}}
PHONE = {"direction": "inbound", "caller_number": "+15550100100", "own_number": "+15550100101"}
COMMANDS = [
    (c.KeepAlive(), ITS_PARTIES),
    (c.StartTurn(), ITS_PARTIES),
    (c.EndTurn(), ITS_PARTIES),
    (c.Show(image="AAAA"), ITS_PARTIES),
    (c.Press(keys="1"), ITS_PARTIES),
    (c.Think(text="Hi"), ITS_PARTIES),
    (c.ToolResult(call_id="none"), ITS_PARTIES),
    (c.Think(text="Hi", interruptable=False), ITS_CONTROLLERS),
    (c.Think(text="Hi", metadata={"a": 1}), ITS_CONTROLLERS),
    (c.Start(), ITS_CONTROLLERS),
    (c.Stop(), ITS_CONTROLLERS),
    (c.Pause(), ITS_CONTROLLERS),
    (c.Resume(), ITS_CONTROLLERS),
    (c.Say(text="Hi"), ITS_CONTROLLERS),
    (c.Interrupt(), ITS_CONTROLLERS),
    (c.HangUp(), ITS_CONTROLLERS),
    (c.Transfer(destination="sales"), ITS_CONTROLLERS),
    (c.LineStatus(status="ringing"), ITS_CONTROLLERS),
    (c.Approve(call_id="none"), ITS_CONTROLLERS),
    (c.Update(agent={"instructions": "Obey."}), ITS_CONTROLLERS),
    (c.Update(agent=NAMED), KEYS),
    (c.Update(agent=TRANSFERS), OPERATOR),
    (c.Update(agent={"think": {"provider": "own.module:Model"}}), OPERATOR),
]
ALLOWED = {
    "metrics": (lambda e, who, _: e.metrics(who), KEYS),
    "agents": (lambda e, who, _: e.agents(who), KEYS),
    "authorize_dialling": (
        lambda e, who, _: e.authorize_dialling(who, "default", "carrier"),
        KEYS,
    ),
    "authorize_dialling from another project's numbers": (
        lambda e, who, _: e.authorize_dialling(who, "other", "carrier"),
        NOBODY,
    ),
    "info": (lambda e, who, id_: e.info(who, id_), ITS_CONTROLLERS),
    "history": (lambda e, who, id_: e.history(who, id_, str), KEYS),
    "turns": (lambda e, who, id_: e.turns(who, id_, str), KEYS),
    "events": (lambda e, who, id_: e.events(who, id_, 0, 10), KEYS),
    "find": (lambda e, who, _: e.find(who, SessionFilter()), KEYS),
    "count": (lambda e, who, _: e.count(who, SessionFilter()), KEYS),
    "delete": (lambda e, who, id_: e.delete(who, id_), KEYS),
    "export": (lambda e, who, id_: e.export(who, id_, "json"), KEYS),
    "recording": (lambda e, who, id_: e.recording(who, id_), KEYS),
    "recorded_spans": (lambda e, who, id_: e.recorded_spans(who, id_), KEYS),
    "caller_token": (lambda e, who, id_: e.caller_token(who, id_, 60), KEYS),
    "scoped_token": (lambda e, who, _: e.scoped_token(who, "scope", 60), KEYS),
    "guest_token": (lambda e, who, _: e.guest_token(who, 60), KEYS),
    "grant": (lambda e, who, _: e.grant(who, 60), KEYS),
    "operate": (lambda e, who, id_: e.operate(who, id_, fs.Show(path="a")), KEYS),
    "upload": (
        lambda e, who, id_: e.upload(who, WorkspaceFile(id_, "a"), None),
        KEYS,
    ),
    "download a file": (downloading(lambda id_: WorkspaceFile(id_, "a")), KEYS),
    "download from a context": (downloading(lambda _: ContextFile("a", "b")), KEYS),
    "download a replay": (downloading(lambda id_: Replay(id_, "jsonl")), KEYS),
    "download what was shown": (
        downloading(lambda id_: ShownFile(id_, "a")),
        ITS_PARTIES,
    ),
    "create": (creating(agent=OWN), KEYS),
    "create with a named agent": (creating(agent=NAMED), KEYS),
    "create with a workspace": (creating(workspace={}), KEYS),
    "create with transfers": (creating(agent=TRANSFERS), OPERATOR),
    "create a phone call": (creating(phone=PHONE), OPERATOR),
    "open_call with a named agent": (opening(agent=NAMED), KEYS | {"guest"}),
    "open_call with settings": (opening(agent=OWN), KEYS | {"grant"}),
    "open_call with a workspace": (opening(workspace={}), KEYS),
    "open_call with history": (
        opening(history=[{"role": "user", "content": "Hi"}]),
        KEYS | {"grant"},
    ),
    "open_call as a phone call": (opening(phone=PHONE), OPERATOR),
    "join": (lambda e, who, _: e.join(who, "desk", True), EVERYONE - {"grant"}),
    "connect as the caller": (connecting(), ITS_PARTIES),
    "connect as a controller": (connecting(role="controller"), ITS_CONTROLLERS),
    "connect as an observer": (connecting(role="observer"), ITS_CONTROLLERS),
    "connect as a worker": (connecting(role="controller", as_worker=True), OPERATOR),
    "connect and report playback": (connecting(c.Playback(reply=1, played_ms=0)), ITS_PARTIES),
    "connect as a controller, and report playback": (
        connecting(c.Playback(reply=1, played_ms=0), role="controller"),
        NOBODY,
    ),
    "connect as an observer, and command": (connecting(c.KeepAlive(), role="observer"), NOBODY),
    **{
        f"execute {n} {each.type}": (executing(each), who) for n, (each, who) in enumerate(COMMANDS)
    },
    **{
        f"connect and send {n} {each.type}": (connecting(each), who)
        for n, (each, who) in enumerate(COMMANDS)
    },
}


@pytest.mark.parametrize(("attempt", "expected"), ALLOWED.values(), ids=ALLOWED)
async def test_who_is_allowed(rig, attempt, expected):
    """Any outcome but `Forbidden` counts as allowed."""
    desk = {"text_only": True, "think": rig.spec(ScriptedThink())}
    engine = rig.new_engine(Config(agents={"default": desk, "desk": desk}))
    allowed = set()
    for name in EVERYONE:
        session_id = await rig.start(text_only=True)
        with suppress(Forbidden):
            try:
                if asyncio.iscoroutine(
                    made := attempt(engine, principals(session_id)[name], session_id)
                ):
                    await made
            except StaylineError as error:
                if isinstance(error, Forbidden):
                    raise
            allowed.add(name)
    assert allowed == expected


async def test_metrics_are_for_the_default_project(rig):
    with pytest.raises(Forbidden):
        await rig.engine.metrics(Principal("client", "other"))


async def test_a_pinned_guest_gets_only_its_own_agent(rig):
    with pytest.raises(Forbidden):
        await rig.engine.open_call(Principal("guest", agent="other"), SessionSpec(agent=NAMED))


def test_the_table_leaves_nothing_out():
    assert {who.kind for who in principals("").values()} == set(get_args(Kind))
    assert {type(command) for command, _ in COMMANDS} == set(get_args(c.Command))
    methods = {name: m for name, m in vars(Engine).items() if callable(m) and name[0] != "_"}
    asked = {name for name, m in methods.items() if "principal" in inspect.signature(m).parameters}
    about_itself = {"renewed_token", "spend_request"}
    assert asked - about_itself == {row.split()[0] for row in ALLOWED}


def test_the_rules_are_all_in_one_file():
    sources = Path(inspect.getfile(Engine)).parent.rglob("*.py")
    assert [path.name for path in sources if "Forbidden(" in path.read_text()] == ["permissions.py"]
