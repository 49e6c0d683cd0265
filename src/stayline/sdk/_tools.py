"""Python functions as tools."""

import asyncio
import inspect
import traceback
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Annotated, Any, Generic, ParamSpec, TypeVar, overload

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from stayline.protocol.base import did_you_mean, explain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.phone import PhoneInfo
from stayline.protocol.schemas import untitled_schema
from stayline.protocol.specs import ToolSpec
from stayline.protocol.tool_results import FAILED, cut
from stayline.sdk._hooks import log
from stayline.text.cards import card_spans
from stayline.tools.threads import in_thread

if TYPE_CHECKING:
    import typing_extensions

    from stayline.sdk._session import AsyncAgentSession
    from stayline.sdk._sync import AgentSession

    Session = typing_extensions.TypeVar(
        "Session", bound=AsyncAgentSession | AgentSession, default=AsyncAgentSession, covariant=True
    )
else:
    Session = TypeVar("Session", covariant=True)

P = ParamSpec("P")
R = TypeVar("R")


class ToolError(Exception):
    """Raise this in a tool to tell the model what went wrong. It sees no other exception's text."""


@dataclass(frozen=True, slots=True)
class ToolContext(Generic[Session]):
    """Given to a tool that has a parameter of this type. The model never sees it.

    A sync tool gets the sync session. For a type checker, write `ToolContext[AgentSession]` there.
    """

    session: Session
    metadata: Mapping[str, Any]
    idempotency_key: str
    """Unique to this call. Pass it to the service that the tool changes."""
    workspace: Session | None = None
    """The same object, with its `fs`, `command` and so on, if it has a workspace. Else None."""
    phone: PhoneInfo | None = None
    """On a phone call: its `caller_number`, `own_number` and `direction`."""


class Tool(Generic[P, R]):
    """A function with a schema. Calling it calls the function."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        timeout: float = 30,
        approval: bool = False,
        sensitive: Sequence[str] = (),
    ) -> None:
        update_wrapper(self, function)
        self._function, self._given = function, (name, description, timeout, approval, sensitive)
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        name = name or getattr(function, "__name__", "")
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        try:
            parameters = self._read_signature({p.arg_name: p.description for p in doc.params})
            summary = (doc.description or "").strip() if description is None else description
            self.spec = ToolSpec(
                name=name,
                description=summary,
                parameters=parameters,
                timeout=timeout,
                approval=approval,
                sensitive=[sensitive] if isinstance(sensitive, str) else list(sensitive),
            )
        except ValidationError as error:
            raise InvalidRequest(f"The tool '{name}' is not usable: {explain(error)}") from None
        except (PydanticUserError, NameError, TypeError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise InvalidRequest(
                f"The tool '{name}' has a parameter that a model cannot fill: {cause}. "
                "Use named parameters of JSON types, dataclasses or pydantic models."
            ) from None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """As a method, it is bound to its object."""
        return self if instance is None else Tool(self._function.__get__(instance), *self._given)

    def __repr__(self) -> str:
        return f"Tool({self.spec.name})"

    async def _run(
        self,
        arguments: Mapping[str, Any],
        context: ToolContext[Any],
        *,
        session_id: str = "",
        discreet: bool = False,
    ) -> tuple[str, bool]:
        """The text for the model, and whether it tells of an error. This never raises."""
        known = self._names.values()
        if unknown := [name for name in arguments if name not in known]:
            return f"There is no argument '{unknown[0]}'. {did_you_mean(unknown[0], known)}", True
        try:
            call = self._call_with(arguments, context)
            result: Any = call() if self._is_async else await in_thread(call)
            return _as_text(await result if inspect.isawaitable(result) else result), False
        except ToolError as error:
            return _as_text(str(error)), True
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._log(error, session_id, discreet=discreet or bool(self.spec.sensitive))
            return FAILED, True

    def _call_with(self, arguments: Mapping[str, Any], context: ToolContext[Any]) -> partial[Any]:
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Bad arguments: {explain(error)}") from None
        given = {name: getattr(checked, field) for field, name in self._names.items()}
        function: Callable[..., Any] = self._function
        return partial(function, **given, **dict.fromkeys(self._contexts, context))

    def _log(self, error: BaseException, session_id: str, *, discreet: bool) -> None:
        what = f"The tool {self.spec.name} raised {type(error).__name__} session={session_id}"
        # An error's message often quotes a value.
        if discreet or any(card_spans("".join(traceback.format_exception(error)))):
            log.warning("%s\n%s", what, "".join(traceback.format_tb(error.__traceback__)))
        else:
            log.warning("%s", what, exc_info=error)

    def _read_signature(self, described: Mapping[str, str | None]) -> dict[str, Any]:
        self._contexts: list[str] = []
        self._names: dict[str, str] = {}  # Pydantic reserves some names, so fields are numbered.
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self._function, eval_str=True).parameters.items():
            hint = Any if parameter.annotation is parameter.empty else parameter.annotation
            if _is_context(hint):
                self._contexts.append(name)
            elif parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter} cannot be passed by name")
            elif name != "self":
                about: dict[str, Any] = (
                    {"description": described[name]} if described.get(name) else {}
                )
                default = ... if parameter.default is parameter.empty else parameter.default
                self._names[field := f"field_{len(fields)}"] = name
                fields[field] = (Annotated[hint, Field(alias=name, **about)], default)
        config = ConfigDict(coerce_numbers_to_str=True)
        self._arguments = create_model("arguments", __config__=config, **fields)
        return untitled_schema(self._arguments)


def _is_context(hint: object) -> bool:
    kinds = (hint, *typing.get_args(hint))  # It may be optional.
    return any(ToolContext in (kind, typing.get_origin(kind)) for kind in kinds)


def _as_text(result: object) -> str:
    if isinstance(result, str):
        return _well_formed(result)
    try:
        return _well_formed(to_json(result, fallback=str, inf_nan_mode="strings").decode())
    except ValueError:
        return _well_formed(str(result))


def _well_formed(text: str) -> str:
    return cut(text).encode(errors="replace").decode()


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float = 30,
    approval: bool = False,
    sensitive: Sequence[str] = (),
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float = 30,
    approval: bool = False,
    sensitive: Sequence[str] = (),
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Makes a sync or async function a tool, with its schema from its signature and docstring."""

    def decorate(function: Callable[P, R]) -> Tool[P, R]:
        return Tool(function, name, description, timeout, approval, sensitive)

    return decorate(function) if function else decorate
