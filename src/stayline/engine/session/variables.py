"""Refuses an agent whose texts the session's variables cannot fill."""

from collections.abc import Mapping

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import AgentSpec
from stayline.text.template import MAX_FILLED_CHARS, overflows, unfilled

_MOST_NAMED = 10


def check_variables(
    agent: AgentSpec, variables: Mapping[str, object], before: AgentSpec | None = None
) -> None:
    """What the agent `before` an update already lacked is let be, so that session can go on."""
    texts = _texts(agent)
    if overflows("\n".join(texts.values()), variables):
        raise InvalidRequest(
            f"variables: they would add over {MAX_FILLED_CHARS:,} characters to the agent's texts. "
            "Shorten them, or use them in fewer places."
        )
    earlier = _texts(before) if before else {}
    missing = [
        (name, field)
        for field, text in texts.items()
        for name in sorted(unfilled(text, variables) - unfilled(earlier.get(field, ""), variables))
    ]
    if not missing:
        return
    listed = ", ".join(f"{{{{{name[:64]}}}}} in {field}" for name, field in missing[:_MOST_NAMED])
    name = missing[0][0][:64]
    slot, with_default = f"{{{{{name}}}}}", f"{{{{{name}|text}}}}"
    raise InvalidRequest(
        f"There is no value for {listed}. Give it in the session's variables, or write "
        f"{with_default} for a default, or {{{{{slot}}}}} for the braces themselves."
    )


def _texts(agent: AgentSpec) -> dict[str, str]:
    """All that `core.prompting` fills."""
    reminder = agent.reminder and (agent.reminder.say or agent.reminder.prompt)
    return {
        "instructions": agent.instructions,
        "greeting": agent.greeting,
        "failure_message": agent.failure_message,
        "not_heard_message": agent.not_heard_message,
        "goodbye": agent.goodbye,
        "filler": "\n".join(agent.filler.phrases if agent.filler else ()),
        "reminder": reminder or "",
    }
