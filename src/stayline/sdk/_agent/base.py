"""The half of `Agent` that a session needs: what it is, and not how to start one."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeVar

from stayline.protocol.specs import ToolSpec
from stayline.protocol.turns import TurnSettings
from stayline.protocol.views import Message
from stayline.sdk._agent.definition import Definition
from stayline.sdk._agent.hooks import HookProvider
from stayline.sdk._agent.settings import AnyTool
from stayline.sdk._agent.stages import Llm, Model, Stt, Tts

A = TypeVar("A", bound="BaseAgent")


class BaseAgent:
    __slots__ = ("_definition", "_last_run", "_name")

    def __init__(self, name: str | None, definition: Definition) -> None:
        self._name, self._definition = name, definition
        self._last_run: tuple[str | None, list[Message]] = (None, [])

    def __repr__(self) -> str:
        shown = {"name": self._name, **self._definition.spec.model_dump(exclude_unset=True)}
        return f"Agent({', '.join(f'{k}={v!r}' for k, v in shown.items() if v is not None)})"

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def instructions(self) -> str | None:
        """None if it is left to the server's default."""
        spec = self._definition.spec
        return spec.instructions if "instructions" in spec.model_fields_set else None

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return tuple(self._definition.spec.tools)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The history of the latest `run`, as plain JSON data, however that run ended."""
        return [message.as_data() for message in self._last_run[1]]

    @property
    def session_id(self) -> str | None:
        """The session of the latest `run`. Pass it to another to go on with the conversation."""
        return self._last_run[0]

    def with_stt(self, provider: Stt, *fallbacks: Stt) -> Self:
        return changed(self, {"stt": [provider, *fallbacks] if fallbacks else provider})

    def with_llm(self, provider: Llm, *fallbacks: Llm) -> Self:
        return changed(self, {"llm": [provider, *fallbacks] if fallbacks else provider})

    def with_tts(self, provider: Tts, *fallbacks: Tts) -> Self:
        return changed(self, {"tts": [provider, *fallbacks] if fallbacks else provider})

    def with_model(self, model: Model, *fallbacks: Model) -> Self:
        """A speech-to-speech model. As the last fallback, "cascade" is the agent's three stages."""
        return changed(self, {"model": [model, *fallbacks]})

    def with_instructions(self, instructions: str) -> Self:
        return changed(self, {"instructions": instructions})

    def with_greeting(self, greeting: str) -> Self:
        return changed(self, {"greeting": greeting})

    def with_failure_message(self, message: str) -> Self:
        return changed(self, {"failure_message": message})

    def with_language(self, language: str) -> Self:
        return changed(self, {"language": language})

    def with_max_history(self, messages: int) -> Self:
        return changed(self, {"max_history": messages})

    def with_turn(self, turn: TurnSettings | Mapping[str, Any]) -> Self:
        return changed(self, {"turn": turn})

    def with_tools(self, tools: Sequence[AnyTool]) -> Self:
        """Replaces the tools."""
        return changed(self, {"tools": tools})

    def with_hooks(self, hooks: Sequence[HookProvider]) -> Self:
        """Replaces the hooks."""
        return changed(self, {"hooks": hooks})


def definition_of(agent: BaseAgent) -> Definition:
    return agent._definition  # noqa: SLF001


def changed(agent: A, changes: Mapping[str, Any]) -> A:
    made = copy(agent)
    BaseAgent.__init__(made, agent.name, definition_of(agent).changed(changes))
    return made
