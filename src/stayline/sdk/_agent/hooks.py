"""Callbacks by event type."""

import inspect
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar

from stayline.protocol.errors import Forbidden, InvalidRequest
from stayline.protocol.phone import PhoneLine
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.sdk._checked import checked
from stayline.tools.threads import in_thread

EventT = TypeVar("EventT")
log = logging.getLogger("stayline")


@dataclass
class IncomingCall:
    """A session is about to be made. A hook may change these fields, or refuse it."""

    agent: str
    name: str | None = None
    channel: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str | int | float] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    phone: PhoneLine | None = None
    """On a phone call: its `caller_number`, `own_number` and `direction`. It is only to be read."""

    def refuse(self, reason: str = "This call was refused.") -> NoReturn:
        """No session is made, and the client is told the reason."""
        raise Forbidden(reason)


class HookRegistry:
    def __init__(self, providers: Iterable["HookProvider"] = ()) -> None:
        self._callbacks: list[tuple[type, Callable[[Any], object]]] = []
        for provider in providers:
            if not hasattr(provider, "register_hooks"):
                raise InvalidRequest(
                    f"The hook {provider!r} needs a register_hooks(registry) method."
                )
            provider.register_hooks(self)

    def add_callback(self, event_type: type[EventT], callback: Callable[[EventT], object]) -> None:
        """Calls back, sync or async, with each event of this type or a subtype."""
        if not isinstance(event_type, type):
            raise InvalidRequest(
                f"add_callback takes a class from stayline.events, not {event_type!r}."
            )
        self._callbacks.append((event_type, callback))


class HookProvider(Protocol):
    def register_hooks(self, registry: HookRegistry) -> None: ...


async def invoke(callback: Callable[[Any], object], value: object, *, threaded: bool) -> None:
    """With `threaded`, a plain function runs off the loop, where it may block."""
    off_loop = threaded and not inspect.iscoroutinefunction(callback)
    result = await in_thread(partial(callback, value)) if off_loop else callback(value)
    if inspect.isawaitable(result):
        await result


async def notify(
    callbacks: Iterable[Callable[[Any], object]], value: object, *, threaded: bool
) -> None:
    """A callback that only observes cannot break the session."""
    for callback in callbacks:
        try:
            await invoke(callback, value, threaded=threaded)
        except Exception:
            log.exception("The event handler %r raised", callback)


class Hooks(HookRegistry):
    """The registry, with what only the SDK asks of it."""

    @property
    def observe_events(self) -> bool:
        return any(kind is not IncomingCall for kind, _ in self._callbacks)

    def matching(self, event: object) -> list[Callable[[Any], object]]:
        return [callback for kind, callback in self._callbacks if isinstance(event, kind)]

    async def admit(self, spec: SessionSpec, *, threaded: bool) -> SessionSpec:
        """The spec as the `IncomingCall` hooks leave it."""
        named = spec.agent.extends or "default"
        call = IncomingCall(
            named,
            spec.name,
            spec.channel,
            dict(spec.labels),
            dict(spec.variables),
            dict(spec.metadata),
        )
        call.phone = spec.phone
        if not (callbacks := self.matching(call)):
            return spec
        for callback in callbacks:
            await invoke(callback, call, threaded=threaded)
        with checked("IncomingCall"):
            agent = spec.agent
            if call.agent != named:
                mode = agent.model_dump(include={"text_only"}, exclude_unset=True)
                agent = AgentSpec(extends=call.agent, **mode)
            given = {name: getattr(spec, name) for name in spec.model_fields_set}
            return SessionSpec.model_validate(
                {**given, **vars(call), "agent": agent, "phone": spec.phone}
            )
