"""Who may do what. Each function raises `Forbidden`, and nothing else in the engine does.

`Engine` checks each operation as it comes in. What depends on a session's state or on what an
agent is given is checked where that is known, by the worker that has the session.
"""

from stayline.core import State
from stayline.protocol import commands
from stayline.protocol.errors import Forbidden
from stayline.protocol.places import ShownFile, Source
from stayline.protocol.principal import DEFAULT_PROJECT, Principal
from stayline.protocol.specs import AgentSpec, SessionSpec

# Operations


def require_key(who: Principal) -> None:
    if who.kind not in ("operator", "client"):
        raise Forbidden(f"This needs an API key. A {who.kind}'s token only allows talking.")


def require_caller(who: Principal) -> str:
    """Returns the id of its session."""
    if not (who.kind == "caller" and who.session_id):
        raise Forbidden("This needs the caller's token that was made for the call.")
    return who.session_id


def require_session(who: Principal, session_id: str) -> None:
    if (who.session_id or not who.controls) and who.session_id != session_id:
        raise Forbidden("This token is not for this session.")


def require_control(who: Principal, session_id: str) -> None:
    if who.kind != "grantee":
        require_key(who)
    require_session(who, session_id)


def check_create(who: Principal) -> None:
    """A grantee has no session only while `open_call` makes its one."""
    if who.kind != "grantee" or who.session_id:
        require_key(who)


def check_metrics(who: Principal) -> None:
    require_key(who)
    if who.project != DEFAULT_PROJECT:
        raise Forbidden("Metrics cover every project, so they need a key of the default one.")


def check_dialling(who: Principal, project: str, carrier: str) -> None:
    require_key(who)
    if who.project != project:
        raise Forbidden(f"The phone numbers belong to another project. See [{carrier}] project.")


def check_download(who: Principal, source: Source) -> None:
    """A caller may fetch what it was shown."""
    if not (isinstance(source, ShownFile) and who.session_id == source.session_id):
        require_key(who)


def check_connect(who: Principal, session_id: str, hello: commands.Hello) -> None:
    require_session(who, session_id)
    if hello.role != "caller":
        require_control(who, session_id)


def check_open_call(who: Principal, spec: SessionSpec) -> None:
    """A guest gets a named agent as it is."""
    if who.kind == "caller":
        raise Forbidden("A caller's token is for one session, and cannot start another.")
    if who.kind != "guest":
        return
    own_settings = spec.agent.model_fields_set - {"extends", "text_only"}
    if own_settings or spec.history or spec.preset or spec.workspace:
        raise Forbidden("This token allows a named agent only, with no settings of its own.")
    if who.agent and spec.agent.extends and spec.agent.extends != who.agent:
        raise Forbidden(f"This token is for the agent {who.agent}.")


# Settings


def check_session(who: Principal, spec: SessionSpec) -> None:
    if spec.phone and who.kind != "operator":
        raise Forbidden("phone is set by the server. To ring a number, use POST /api/v1/calls.")
    if (spec.workspace or spec.agent.workspace) and who.kind == "grantee":
        raise Forbidden("This token allows no workspace. Pin it to an agent that has one.")


def check_agent(who: Principal, agent: AgentSpec) -> None:
    if agent.extends and who.kind == "grantee":
        raise Forbidden(
            "This token allows only settings of its own. For one of the server's agents, "
            'add "agent": "NAME" to the request for the grant.'
        )
    if agent.transfers and who.kind != "operator":
        raise Forbidden("Only the operator lists transfers, in the config file or an app.")


# In a session


def check_attach(who: Principal, hello: commands.Hello) -> None:
    if hello.as_worker and who.kind != "operator":
        raise Forbidden("as_worker is for code that the server has loaded with --app.")


def check_role(hello: commands.Hello, message: commands.Command | commands.Playback) -> None:
    """A connection's role limits it, whoever its principal is."""
    if isinstance(message, commands.Playback):
        if hello.role != "caller":
            raise Forbidden("Only the caller reports playback.")
    elif hello.role == "observer":
        raise Forbidden("An observer sends no commands. Connect as a controller.")


def check_command(who: Principal, command: commands.Command, state: State) -> None:
    if not (who.controls or _is_a_callers(command, state)):
        raise Forbidden(
            "A caller may send audio, text, keys, playback reports and its tools' results."
        )


def _is_a_callers(command: commands.Command, state: State) -> bool:
    match command:
        case commands.KeepAlive() | commands.StartTurn() | commands.EndTurn():
            return True
        case commands.Show() | commands.Press():
            return True
        case commands.Think():
            return command.interruptable and not command.metadata
        case commands.ToolResult():
            call = state.unsettled.get(command.call_id)
            return call is None or call.executor == "caller"
    return False
