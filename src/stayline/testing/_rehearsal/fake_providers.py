"""The providers of a call on virtual time: fake STT and TTS around the agent's own LLM."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.protocol.specs import CASCADE, AgentSpec, Role
from stayline.providers._interfaces.stages import Think
from stayline.providers._registry.catalog import Catalog, ProviderEntry
from stayline.providers._shared.adapter import Adapter, Download
from stayline.sdk._agent.stages import stage_specs
from stayline.testing._rehearsal.clock import VirtualLoop
from stayline.testing._rehearsal.speech import WORD_MS, Babbler
from stayline.testing._scripted import ScriptedSpeak
from stayline.testing._scripted_realtime import ScriptedRealtime

_NEEDS_SPEECH = (
    "A speech-to-speech model cannot understand the babble of virtual time. "
    "Pass real_audio=True, or give the agent a ScriptedRealtime."
)


class FakeProviders(Catalog):
    """The swap is made here, so it also holds for presets, named agents and updates in mid-call."""

    def __init__(self, config: Config, outbound: Outbound, loop: VirtualLoop) -> None:
        super().__init__(config, outbound, local_stands_in=True)
        self.babbler, self._voice, self._loop = Babbler(), ScriptedSpeak(WORD_MS), loop
        self._own_lines: dict[ScriptedRealtime, list[str]] = {}

    def choose(self, agent: AgentSpec) -> dict[Role, list[ProviderEntry]]:
        if any(":" not in spec.provider and spec.provider != CASCADE for spec in agent.model):
            raise ProviderError(_NEEDS_SPEECH, "model")
        stt, voice = stage_specs("stt", self.babbler), stage_specs("tts", self._voice)
        entries = super().choose(agent.with_stages({"listen": stt, "speak": voice}))
        for entry in entries.get("model", ()):
            if not isinstance(model := entry.provider, ScriptedRealtime):
                raise ProviderError(_NEEDS_SPEECH, "model")
            if model not in self._own_lines:
                self._own_lines[model], model._lines = model._lines, [""]
        if llms := entries.get("think"):
            entries["think"] = [
                replace(llm, provider=_Watched(llm.provider, self._loop)) for llm in llms
            ]
        return entries

    def prompt_models(self, text: str) -> None:
        """A scripted model hears these words next, after any that it has yet to answer."""
        for model in self._own_lines:
            model._lines = [" ".join([*model._lines[:-1], text]), ""]

    def restore_models(self) -> None:
        for model, lines in self._own_lines.items():
            model._lines = lines


class _Watched(Adapter[Any], Think):
    """The agent's own think stage. It is an adapter so that a local model is still fetched."""

    def __init__(self, inner: Any, loop: VirtualLoop) -> None:
        self.model, self.timeout = inner.model, inner.timeout
        self.context_tokens, self.sees = inner.context_tokens, inner.sees
        self.vets_calls = inner.vets_calls
        self.warnings = inner.warnings if isinstance(inner, Adapter) else []
        self._inner, self._loop = inner, loop

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def missing(self) -> Download | None:
        return self._inner.missing() if isinstance(self._inner, Adapter) else None

    def fetch(self) -> None:
        self._inner.fetch()

    async def open(self, prompt: Prompt) -> None:
        with self._loop.watching():
            await self._inner.open(prompt)

    async def close(self) -> None:
        with self._loop.watching():
            await self._inner.close()

    async def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        async with aclosing(self._inner.think(prompt)) as parts:
            while True:
                with self._loop.watching():
                    try:
                        part = await anext(parts)
                    except StopAsyncIteration:
                        return
                yield part
