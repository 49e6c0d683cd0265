"""Python functions as tools."""

import asyncio
import inspect
import traceback
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, overload

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from stayline.protocol.base import did_you_mean, explain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.schemas import untitled_schema
from stayline.protocol.specs import ToolSpec
from stayline.protocol.tool_results import FAILED, cut
from stayline.sdk._agent.hooks import log
from stayline.text.cards import card_spans
from stayline.tools.threads import in_thread

P = ParamSpec("P")
R = TypeVar("R")


class ToolError(Exception):
    """Raise this in a tool to tell the model what went wrong. It sees no other exception's text."""


class Injected:
    """A parameter of this type is filled in by the session, and hidden from the model."""

    __slots__ = ()


class ToolFunction:
    """A function's schema, and how a model's call runs it."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        timeout: float = 30,
        approval: bool = False,
        sensitive: Sequence[str] = (),
    ) -> None:
        self._function = function
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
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

    async def run(
        self,
        arguments: Mapping[str, Any],
        context: Injected,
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
            result: Any = call() if self.is_async else await in_thread(call)
            return _as_text(await result if inspect.isawaitable(result) else result), False
        except ToolError as error:
            return _as_text(str(error)), True
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._log(error, session_id, discreet=discreet or bool(self.spec.sensitive))
            return FAILED, True

    def _call_with(self, arguments: Mapping[str, Any], context: Injected) -> partial[Any]:
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Bad arguments: {explain(error)}") from None
        given = {name: getattr(checked, field) for field, name in self._names.items()}
        return partial(self._function, **given, **dict.fromkeys(self._contexts, context))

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
        self._runnable = ToolFunction(function, *self._given)
        self.spec = self._runnable.spec

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """As a method, it is bound to its object."""
        return self if instance is None else Tool(self._function.__get__(instance), *self._given)

    def __repr__(self) -> str:
        return f"Tool({self.spec.name})"


def runnable(given: object) -> ToolFunction:
    if isinstance(given, Tool):
        return given._runnable  # noqa: SLF001
    if not callable(given):
        raise InvalidRequest(f"{given!r} is not a tool. Give a function, or a ToolSpec.")
    return ToolFunction(given)


def _is_context(hint: object) -> bool:
    kinds = [typing.get_origin(kind) or kind for kind in (hint, *typing.get_args(hint))]
    return any(Injected in getattr(kind, "__mro__", ()) for kind in kinds)  # It may be optional.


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
