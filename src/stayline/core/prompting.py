"""The words that the core itself supplies: prompts, and built-in phrases."""

from collections.abc import Sequence
from hashlib import sha256

from stayline.core.journal import history
from stayline.core.journal.state import State
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import ChatMessage, Prompt
from stayline.protocol.turns import Filler, Reminder
from stayline.text.template import fill

_PHRASES = {
    "en": {
        "apology": ["Sorry, something went wrong on my side. Could you say that again?"],
        "not_heard": ["Sorry, I didn't catch that. Could you say it again?"],
        "cannot_go_on": ["Sorry, I have a technical problem and have to end this call."],
        "filler": ["One moment.", "Let me see.", "Just a second."],
        "reminder": ["Are you still there?"],
        "goodbye": ["Goodbye."],
        "transferring": ["Please hold while I transfer you."],
    },
    "es": {
        "apology": ["Lo siento, algo ha fallado por mi parte. ¿Puede repetirlo?"],
        "not_heard": ["Perdone, no le he entendido. ¿Puede repetirlo?"],
        "cannot_go_on": ["Lo siento, tengo un problema técnico y debo terminar esta llamada."],
        "filler": ["Un momento.", "Déjeme ver.", "Un segundo."],
        "reminder": ["¿Sigue ahí?"],
        "goodbye": ["Adiós."],
        "transferring": ["Un momento, le paso la llamada."],
    },
}
_LANGUAGES = {
    "es": "Spanish",
    "fr": "French",
    "de": "German",
    "it": "Italian",
    "pt": "Portuguese",
    "nl": "Dutch",
    "zh": "Chinese",
    "ja": "Japanese",
    "ko": "Korean",
    "ar": "Arabic",
}
_LONG_HISTORY, _BLOCK = 100, 20  # A smaller `max_history` is kept to exactly.
_LONGEST_PHRASE = 20_000  # As for a `say`. Variables can make one far longer than its template.
_EARLIER = "[Older messages are left out. Among other things, the user said: {}]"
GO_ON = ChatMessage("user", "[Your reply was cut off there. Go on from that point.]")


def next_prompt(state: State, pending: Sequence[ChatMessage] = (), *, tools: bool = True) -> Prompt:
    """The request for the next reply. `pending` is what the history does not have."""
    return _prompt(state, state.history, pending, tools)


def prompt_for(state: State, words: str) -> Prompt:
    """The request that will be due once these words, of a new turn or the open one, are stored."""
    entries = state.history
    if state.turn and (index := history.user_entry(entries, state.turn_count)) is not None:
        words = f"{entries[index].content.strip()} {words}"
        entries = [*entries[:index], *entries[index + 1 :]]
    return _prompt(state, entries, [ChatMessage("user", words)], True)


def _prompt(
    state: State, entries: list[history.Entry], pending: Sequence[ChatMessage], tools: bool
) -> Prompt:
    agent = state.agent
    turn = state.turn.start.turn if state.turn else None
    count, early = agent.max_history - len(pending), []
    excess = state.forgotten + len(entries) - count
    if agent.max_history >= _LONG_HISTORY and excess > 0:
        count -= -excess % _BLOCK  # So that most turns only add to what the model has cached.
        quotes = " ".join(f'"{words}"' for words in state.early_words)
        early = [ChatMessage("user", _EARLIER.format(quotes))] if quotes else []
    return Prompt(
        instructions=fill(agent.instructions, state.spec.variables) + _in_language(agent.language),
        messages=(*early, *history.recent(entries, count, turn), *pending),
        tools=state.tools if tools else (),
        language=agent.language,
        keyterms=tuple(agent.keyterms),
    )


def nudge_for(state: State) -> tuple[ChatMessage, ...]:
    """Gives the model something to answer when the last word was its own."""
    last = history.recent(state.history, 1, None)
    return (GO_ON,) if last and last[-1].role == "assistant" else ()


def greeting(state: State) -> str:
    return _filled(state.agent.greeting, state)


def apology(state: State) -> str:
    return _filled(state.agent.failure_message, state) or _phrases("apology", state)[0]


def not_heard(state: State) -> str:
    return _filled(state.agent.not_heard_message, state) or _phrases("not_heard", state)[0]


def cannot_go_on(state: State) -> str:
    return _phrases("cannot_go_on", state)[0]


def goodbye(state: State, *, or_built_in: bool) -> str:
    built_in = _phrases("goodbye", state)[0] if or_built_in else ""
    return _filled(state.agent.goodbye, state) or built_in


def transferring(state: State) -> str:
    return _phrases("transferring", state)[0]


def reminder(state: State, settings: Reminder) -> tuple[str | None, str | None]:
    """A script to say, or else a note for the model."""
    if settings.prompt:
        return None, f"[{_filled(settings.prompt, state)}]"
    return _filled(settings.say or "", state) or _phrases("reminder", state)[0], None


def filler(state: State, settings: Filler) -> str:
    """Each phrase is used once before any is used again."""
    phrases = settings.phrases or _phrases("filler", state)
    lap, index = divmod(state.fillers, len(phrases))
    if settings.order == "shuffled":  # By a hash, as the core has no randomness.
        phrases = sorted(phrases, key=lambda p: sha256(f"{state.id}{lap}{p}".encode()).digest())
    return _filled(phrases[index], state)


def _in_language(language: str) -> str:
    """Small models follow this better in English than in the language itself."""
    if (code := base_language(language)) in ("en", "multi", "auto"):
        return ""
    return f"\n\nReply in {_LANGUAGES.get(code, f'the language tagged {language}')}."


def _filled(template: str, state: State) -> str:
    return fill(template, state.spec.variables).strip()[:_LONGEST_PHRASE]


def _phrases(kind: str, state: State) -> list[str]:
    return _PHRASES.get(state.agent.language[:2].lower(), _PHRASES["en"])[kind]
