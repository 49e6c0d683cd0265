"""What one server demands and another does not. Each is learnt from the words of a refusal."""

import re
from collections.abc import AsyncGenerator, Callable, Set
from contextlib import aclosing
from enum import Enum
from typing import TypeVar

from stayline.protocol.errors import ProviderError
from stayline.providers._interfaces.failures import ContextTooLong, Slip
from stayline.providers._shared.error_bodies import MAX_ERROR_BYTES, status_in
from stayline.providers._shared.http import Route

T = TypeVar("T")
_REFUSALS = (400, 404, 410, 422, 500)  # llama-server reports a template's objection with a 500.


class Demand(Enum):
    """The value is the pattern of the refusal. Of several that match, the first is met first."""

    LIVE_MODEL = r"model_not_found|model \S{1,99} has been (deprecated|shut down|retired)"
    RESPONSES_API = r"v1/responses"
    # DeepSeek and Kimi, even on a message that they did not write.
    REASONING_ALWAYS = r"reasoning_content.{0,60}(passed back|is missing)|missing.{0,3}reasoning_c"
    REASONING_NEVER = (
        r"(unsupported|not permitted|forbidden|remove the).{0,80}reasoning(_content|_details)?\b"
        r"(?!.effort)|reasoning(_content|_details)?\W+(is unsupported|extra inputs)"
        r"|invalid_encrypted_content"
    )
    SHORT_CALL_IDS = r"tool call ids? (was|should be)"  # Mistral, and its chat templates.
    NO_SYSTEM_ROLE = r"system role (is )?not supported|does not support 'system'"
    ALTERNATING_ROLES = (
        r"alternat|successive|consecutive|(unexpected|last) role|jinja|template"
        r"|(start|begin|end) with a user|first message|no user query"
    )


class _Demanded(ProviderError):
    def __init__(self, refusal: ProviderError, demands: list[Demand]) -> None:
        super().__init__(str(refusal))
        self.refusal, self.demands = refusal, demands


class HeedingRoute(Route):
    """Reads demands out of refusals. It is for use under `meeting_demands`."""

    def refused(self, status: int, body: str, retry_after: str | None = None) -> ProviderError:
        return _heeded(super().refused(status, body, retry_after), status, body)

    def reported(self, said: bytes) -> ProviderError:
        text = said[:MAX_ERROR_BYTES].decode(errors="replace")
        return _heeded(super().reported(said), status_in(said), text)


def _heeded(error: ProviderError, status: int, said: str) -> ProviderError:
    if '"tool_use_failed"' in said:  # Groq checks its model's calls, and blames the request.
        return Slip(str(error))
    if status not in _REFUSALS or isinstance(error, ContextTooLong):
        return error
    demands = [each for each in Demand if re.search(each.value, said, re.IGNORECASE)]
    return _Demanded(error, demands) if demands else error


def known_demands(learnt: dict[str, int]) -> set[Demand]:
    return {demand for demand in Demand if demand.name in learnt}


async def meeting_demands(
    ask: Callable[[Set[Demand]], AsyncGenerator[T, None]],
    can_meet: Set[Demand],
    learnt: dict[str, int],
) -> AsyncGenerator[T, None]:
    """Asks again for as long as the server demands something new. What works goes in `learnt`."""
    met, begun = known_demands(learnt), False
    first: ProviderError | None = None
    while True:
        try:
            async with aclosing(ask(met)) as items:
                async for item in items:
                    if not begun:
                        begun = True
                        learnt |= {demand.name: 1 for demand in met}
                    yield item
            return
        except _Demanded as error:
            refusal, new = error.refusal, [d for d in error.demands if d in can_meet - met]
        except ProviderError as error:
            refusal, new = error, []
        if new and not begun:
            first = first or refusal
            met.add(new[0])
        elif first and type(refusal) is ProviderError and str(refusal) != str(first):
            raise ProviderError(f"{first} Asked another way, {refusal}")
        else:
            raise refusal
