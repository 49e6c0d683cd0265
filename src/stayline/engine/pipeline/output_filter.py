"""What any model writes passes through here, before the rest of the engine sees it."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from stayline.config.log import log
from stayline.engine.pipeline.fallback import FallbackChain
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._interfaces.stages import Think
from stayline.providers._shared.adapter import BEGINS_IN_REASONING
from stayline.text.output import markers
from stayline.text.output.call_finder import CallFinder
from stayline.text.output.call_syntax import Schemas
from stayline.text.output.filter import OutputFilter, Start

MAX_WRITTEN_CHARS = 400_000  # Stops a model that never stops reasoning.
_MOST_WRITTEN_CALLS = 64


class FilteredLlm:
    def __init__(self, stage: FallbackChain) -> None:
        self.stage, self._entries = stage, list(stage.entries)
        self._seen_inside: set[int] = set()  # Whose last reply was held, and rightly.

    async def think(
        self, provider: Think, prompt: Prompt, *, voiced: bool
    ) -> AsyncGenerator[str | ToolCall, None]:
        """Yields "" for text that is hidden or held, so the deadline for content stands."""
        learnt = next(c.health.learnt for c in self._entries if c.provider is provider)
        output, start, size, called = None, Start.OUTSIDE, 0, set()
        async with aclosing(self.stage.contexts.think(provider, prompt)) as parts:
            async for part in parts:
                if isinstance(part, ToolCall):
                    called.add(part.name)
                elif part and isinstance(part, str):
                    if (size := size + len(part)) > MAX_WRITTEN_CHARS:
                        raise ProviderError(f"it wrote over {MAX_WRITTEN_CHARS:,} characters")
                    if not output:  # By now an adapter may have learnt where the reasoning goes.
                        start = self._start_of(provider, learnt)
                        output = OutputFilter(_schemas(prompt), voiced=voiced, start=start)
                    part = output.feed(part)
                yield part
        if not output:
            return
        yield output.finish()
        if output.began_inside or start is Start.PERHAPS_INSIDE:
            learnt[BEGINS_IN_REASONING] = output.began_inside
        self._seen_inside.discard(id(provider))
        if output.began_inside and start is not Start.OUTSIDE:
            self._seen_inside.add(id(provider))
        elif output.began_inside:
            log.warning(
                "A reply began inside its reasoning, so the next ones are held until that ends. "
                "Turn on the reasoning parser of the model's server",
                model=provider.model,
            )
        for call in _to_run(output.calls, called, provider, prompt):
            yield call

    def _start_of(self, provider: Think, learnt: dict[str, int]) -> Start:
        """What another session has seen can delay a reply here, but never lose one."""
        by_name = markers.MODELS_THAT_BEGIN_INSIDE.search(str(provider.model))
        if not learnt.get(BEGINS_IN_REASONING, by_name):
            return Start.OUTSIDE
        return Start.INSIDE if id(provider) in self._seen_inside else Start.PERHAPS_INSIDE


def _schemas(prompt: Prompt) -> Schemas:
    """A model is likeliest to write a call as text once its tools have been taken away."""
    earlier = {call.name for message in prompt.messages for call in message.tool_calls}
    offered = {tool.name: tool.parameters for tool in prompt.tools}
    return {name: offered.get(name, {}) for name in (*earlier, *offered) if name}


def _to_run(
    written: CallFinder, called: set[str], provider: Think, prompt: Prompt
) -> Iterator[ToolCall]:
    """A call that the model copied from a caller or from a tool's result is not its own."""
    if not written.found and not written.held:
        return
    offered = set() if provider.vets_calls else {tool.name for tool in prompt.tools}
    others = _squeezed("".join(m.content for m in prompt.messages if m.role != "assistant"))
    held = written.held
    for call in dict.fromkeys(written.found[:_MOST_WRITTEN_CALLS]):
        if call.name not in offered or _squeezed(call.source) in others:
            held += 1
        elif call.name not in called:  # Some servers pass on a call both ways.
            yield ToolCall(call.name, call.arguments)
    if held:
        log.warning("A tool call that was written as text was held back", model=provider.model)


def _squeezed(text: str) -> str:
    return "".join(text.split())
