"""The words that the core itself supplies: prompts, and built-in phrases."""

from collections.abc import Sequence

from stayline.core import history
from stayline.core.state import State
from stayline.protocol.prompt import ChatMessage, Prompt
from stayline.text.template import fill

_APOLOGY = {
    "en": "Sorry, something went wrong on my side. Could you say that again?",
    "es": "Lo siento, algo ha fallado por mi parte. ¿Puede repetirlo?",
}
_CANNOTGO_ON = {
    "en": "Sorry, I have a technical problem and have to end this call.",
    "es": "Lo siento, tengo un problema técnico y debo terminar esta llamada.",
}
GO_ON = ChatMessage("user", "[Your reply was cut off there. Go on from that point.]")


def prompt(state: State, pending: Sequence[ChatMessage] = (), *, tools: bool = True) -> Prompt:
    """The request for the next reply. `pending` is what the user has said but not yet committed."""
    agent = state.agent
    turn = state.turn.start.turn if state.turn else None
    messages = history.recent(state.history, agent.max_history - len(pending), turn)
    return Prompt(
        instructions=fill(agent.instructions, state.spec.variables),
        messages=(*messages, *pending),
        tools=state.tools if tools else (),
        language=agent.language,
        keyterms=tuple(agent.keyterms),
    )


def nudge(state: State) -> tuple[ChatMessage, ...]:
    """Gives the model something to answer when the last word was its own."""
    last = history.recent(state.history, 1, None)
    return (GO_ON,) if last and last[-1].role == "assistant" else ()


def greeting(state: State) -> str:
    return fill(state.agent.greeting, state.spec.variables).strip()


def apology(state: State) -> str:
    return fill(state.agent.failure_message, state.spec.variables) or _phrase(_APOLOGY, state)


def cannot_go_on(state: State) -> str:
    return _phrase(_CANNOTGO_ON, state)


def _phrase(translations: dict[str, str], state: State) -> str:
    return translations.get(state.agent.language[:2].lower(), translations["en"])
