"""Asks for what a model may not have, and settles for less."""

import logging
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from stayline.providers._shared.extra import deep_merged
from stayline.providers._shared.http import Answer, Route

_log = logging.getLogger(__name__)
Choices = Mapping[str, Sequence[Mapping[str, Any]]]
"""For each field: the pattern of its refusal, and its alternatives, best first."""


class OptionalParams:
    """Fields that only some of a vendor's models take, such as a way to turn thinking off.

    A 400 that matches a field's pattern moves on to its next alternative. The one that is accepted
    is noted in `learnt`, the endpoint's, and is tried first from then on. The others stay behind
    it, since a vendor may put another model behind the same name.
    """

    def __init__(self, choices: Choices, learnt: dict[str, int]) -> None:
        self._choices, self._learnt = choices, learnt

    @asynccontextmanager
    async def post(
        self, route: Route, body: Mapping[str, Any], extra: Mapping[str, Any]
    ) -> AsyncIterator[Answer]:
        # Some models take a field only while there are no tools.
        case = "with tools" if body.get("tools") else "without tools"
        left: dict[str, list[int]] = {}
        for pattern, choices in self._choices.items():
            first = self._learnt.get(f"{pattern} {case}", 0)
            left[pattern] = [first, *(at for at in range(len(choices)) if at != first)]

        def whole() -> dict[str, Any]:
            chosen = (self._choices[pattern][order[0]] for pattern, order in left.items())
            return deep_merged(body, *chosen, extra)

        def revise(said: str) -> dict[str, Any] | None:
            for pattern, order in left.items():
                if len(order) > 1 and re.search(pattern, said, re.IGNORECASE):
                    del order[0]
                    return whole()
            return None

        async with route.post(whole(), revise=revise) as answer:
            for pattern, (accepted, *_) in left.items():
                choices, key = self._choices[pattern], f"{pattern} {case}"
                if not choices[accepted] and self._learnt.get(key, 0) != accepted:
                    _log.warning(
                        "%s refuses %s, so it is left out", route.url, ", ".join(choices[0])
                    )
                self._learnt[key] = accepted
            yield answer
