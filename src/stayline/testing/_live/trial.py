"""What is asked of a provider of each stage. It serves a real session, with scripted partners."""

import json
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any

from stayline.audio import silero
from stayline.audio.pcm import Audio
from stayline.protocol import events
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.protocol.fields import base_language
from stayline.protocol.specs import AgentSpec, ProviderSpec, Role, ToolSpec
from stayline.sdk._channel import Channel
from stayline.testing._live.call import Call, call
from stayline.testing._live.report import Row
from stayline.testing._rehearsal.speech import real_speech
from stayline.testing._sounds import babble
from stayline.text.words import spoken_words

_QUESTION = "What is the weather in Paris?"
_SENTENCES = {"en": _QUESTION, "es": "¿Qué tiempo hace hoy en París?"}
_ANY_LANGUAGE = "1, 2, 3, 4, 5."  # Every voice reads it in its own words.
_INSTRUCTIONS = "You are a voice assistant. Use your tools. Answer in one short sentence."
_TOOL = ToolSpec(
    name="get_weather",
    description="Get the current weather in a city.",
    parameters={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    executor="caller",
)
_MOST_TOOLS = 128
_LATE_ANSWER_S = 30
_PARTNERS = {
    "listen": {"provider": "stayline.testing:ScriptedListen"},
    "think": {"provider": "stayline.testing:ScriptedThink", "default": "Yes."},
    "speak": {"provider": "stayline.testing:ScriptedSpeak", "word_ms": 20},
}
_NO_VOICE = (
    "There is no voice to say a sentence with, so its hearing of words was not tried. "
    "Install espeak-ng, or give the agent a voice that works."
)


@dataclass(slots=True)
class Trial:
    """`agent` gives the language, the key terms and the tools, which are offered and never run."""

    role: Role
    spec: ProviderSpec
    agent: AgentSpec
    row: Row

    async def run(self, channel: Channel, voices: dict[str, Audio]) -> None:
        """Raises what fails it. `voices` keeps the sentence, as it was spoken in each language."""
        match self.role:
            case "speak":
                await self._speak(channel, voices)
            case "listen":
                await self._listen(channel, await self._speech(voices))
            case "think":
                await self._converse(channel, None)
            case "model":
                speech = None if self.agent.text_only else await self._speech(voices)
                await self._converse(channel, speech)

    def session_agent(self, **settings: Any) -> AgentSpec:
        partners = {} if self.role == "model" else _PARTNERS
        return AgentSpec.model_validate(
            {**partners, self.role: [self.spec], "language": self.agent.language, **settings}
        )

    @property
    def _language(self) -> str:
        code = base_language(self.agent.language)
        return "en" if code in ("multi", "auto") else code

    @property
    def _sentence(self) -> str:
        return _SENTENCES.get(self._language, _ANY_LANGUAGE)

    async def _speak(self, channel: Channel, voices: dict[str, Audio]) -> None:
        async with self._call(channel, greeting=self._sentence) as ongoing:
            self.row.first_output_ms = (await ongoing.next_turn()).latency_ms
        if not any((audio := ongoing.caller.heard).pcm):
            raise ProviderError("It made only silence. Check the voice and the model.")
        self.row.seen = f'Said "{self._sentence}" in {audio.duration_ms / 1000:.1f} s of audio.'
        if _is_speech(audio):
            voices.setdefault(self._language, audio)

    async def _listen(self, channel: Channel, speech: Audio | None) -> None:
        async with self._call(channel, keyterms=self.agent.keyterms) as ongoing:
            turn = await ongoing.say(speech or babble())  # Even that tries the key and the options.
        if not speech:
            return
        if not (turn and ongoing.understood):  # Asking to hear it again is a turn too.
            raise ProviderError(
                f'It heard no words in "{self._sentence}" Check its model and the language.'
            )
        self.row.first_output_ms = turn.stages_ms.get("listen")
        self.row.seen = f'Heard "{ongoing.understood}"'
        said, heard = set(spoken_words(self._sentence)), set(spoken_words(ongoing.understood))
        if self._language in _SENTENCES and len(said & heard) < len(said) / 2:
            self.row.warnings.append(f'What was said is "{self._sentence}"')

    async def _converse(self, channel: Channel, speech: Audio | None) -> None:
        own = [_only_offered(tool) for tool in self.agent.tools if tool.name != _TOOL.name]
        settings = {
            "greeting": "Hello.",
            "instructions": _INSTRUCTIONS,
            "keyterms": self.agent.keyterms,
            "text_only": self.role == "think" or self.agent.text_only,
            "tools": [_TOOL, *own][:_MOST_TOOLS],
        }
        async with self._call(channel, **settings) as ongoing:
            await ongoing.next_turn()
            turn = speech and await _answer_to(speech, ongoing)
            if not (turn and ongoing.caller.seen("tool.started")):
                turn = await ongoing.type(_QUESTION)
        self.row.first_output_ms = turn.stages_ms.get("think", turn.latency_ms)
        self._judge_tool_round(ongoing.caller.seen("tool.started"), turn)

    def _judge_tool_round(self, calls: list[events.ToolStarted], turn: events.TurnEnded) -> None:
        if not turn.text.strip():
            raise ProviderError("It gave no answer. Check the model, and its limit on tokens.")
        made = "".join(f"Called {each.name}({each.arguments}). " for each in calls)
        after = f" after {turn.latency_ms} ms" if calls and turn.latency_ms is not None else ""
        self.row.seen = f'{made}Answered{after}: "{turn.text.strip()[:200]}"'
        if any(each.name == _TOOL.name and _names_city(each.arguments) for each in calls):
            return
        problem = f'Asked "{_QUESTION}", it did not call {_TOOL.name} with the city.'
        chose_another = calls and all(each.name != _TOOL.name for each in calls)
        if has_tools(self.agent) and not chose_another:
            raise ProviderError(
                f"{problem} This agent has tools, so choose a model that uses them."
            )
        self.row.warnings.append(problem)

    async def _speech(self, voices: dict[str, Audio]) -> Audio | None:
        """From one of the voices that have passed, or else from one on this machine."""
        if self._language not in voices:
            try:
                voices[self._language] = await real_speech(self._sentence, self._language)
            except StaylineError:
                self.row.warnings.append(_NO_VOICE)
        return voices.get(self._language)

    def _call(self, channel: Channel, **settings: Any) -> AbstractAsyncContextManager[Call]:
        agent = self.session_agent(**settings)
        tools = {tool.name: _refuse for tool in agent.tools}
        return call(channel, agent, self.row, tools and tools | {_TOOL.name: _weather})


async def _answer_to(speech: Audio, ongoing: Call) -> events.TurnEnded:
    """The model finds the end of a turn itself, and may take longer over it than a session."""
    try:
        return await ongoing.say(speech) or await ongoing.next_turn(_LATE_ANSWER_S)
    except TimeoutError:
        raise ProviderError("It did not answer speech. Check its settings for turns.") from None


def has_tools(agent: AgentSpec) -> bool:
    return bool(agent.tools or agent.end_call or agent.transfers or agent.workspace)


def _only_offered(tool: ToolSpec) -> ToolSpec:
    return ToolSpec(
        **tool.model_dump(include={"name", "description", "parameters"}), executor="caller"
    )


def _weather(**_: object) -> str:
    return "18 degrees and sunny"


def _refuse(**_: object) -> str:
    raise ProviderError("This tool is not available just now.")


def _names_city(arguments: str) -> bool:
    with suppress(ValueError, AttributeError):
        return bool(json.loads(arguments).get("city"))
    return False


def _is_speech(audio: Audio) -> bool:
    """A stand-in's voice is a tone, which no session would pass to a recogniser."""
    stream, scores = silero.VoiceStream(16_000), []
    stream.buffer += audio.resampled(16_000).pcm
    while len(stream.buffer) >= stream.needed:
        scores.append(silero.score([stream])[0])
        stream.pop_window()
    return sum(scores) > len(scores) / 4
