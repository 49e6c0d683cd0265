"""All that workers say to each other, besides raw bytes.

During a deploy, two releases exchange these. A class's name is its kind on the wire, an unknown
field is ignored, and a field at its default is not sent. So a new kind, or a new field with a
default, keeps the `VERSION`. Anything else raises it: a rename, another type, default or meaning,
or a field that an older worker must not ignore, such as a new limit on a `Principal`.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast

from pydantic import ConfigDict, Field, PlainSerializer, ValidationError

from stayline.core import inputs
from stayline.engine.base.workspace_address import Address, Step
from stayline.protocol import commands
from stayline.protocol.base import Output, as_sent, explain
from stayline.protocol.errors import Unavailable
from stayline.protocol.operations import operations
from stayline.protocol.operations.base import Operation, R, Result
from stayline.protocol.places import OnNode, WorkspaceFile
from stayline.protocol.principal import Principal
from stayline.protocol.workspace import Enforced

VERSION = 1
KINDS: dict[str, type["Message"]] = {}
Json = dict[str, Any]
_AS_SENT = PlainSerializer(as_sent)


class OtherRelease(Unavailable):
    """Not a `Moved`: the other worker is alive, so its sessions are not to be taken."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The workers run different releases of Stayline: {cause}. "
            "Try again when every node runs the same one."
        )


class Message(Output):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        KINDS[cls.__name__] = cls


def encode(message: Message) -> Json:
    body = message.model_dump(mode="json", exclude_defaults=True, context="reveal")
    return {"version": VERSION, "kind": type(message).__name__, "body": body}


def decode(data: Json) -> Message:
    if (version := data["version"]) != VERSION:
        raise OtherRelease(f"one sends messages of version {version}, and one of {VERSION}")
    if not (kind := KINDS.get(data["kind"])):
        raise OtherRelease(f"one does not know the message {data['kind']}")
    try:
        return kind.model_validate(data["body"])
    except ValidationError as error:
        raise OtherRelease(f"one cannot read {data['kind']} ({explain(error)})") from None


A = TypeVar("A", bound=Message)


class Request(Message, Generic[A]):
    """The first message on a channel. `A` is the first in return, unless that is a `Refusal`."""

    answer: ClassVar[type[Message]]

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if arguments := cls.__pydantic_generic_metadata__["args"]:
            (cls.answer,) = arguments
        else:
            super().__pydantic_init_subclass__()


# On any channel


class Pulse(Message):
    """The work goes on."""


class Done(Message):
    pass


class Refusal(Message):
    code: str
    message: str
    request_id: str | None = None


# To any worker


class Ping(Request[Done]):
    pass


class CancelTool(Request[Done]):
    call_id: str


class Sample(Output):
    name: str
    labels: dict[str, str]
    value: float


class Family(Output):
    name: str
    documentation: str
    type: str
    samples: list[Sample]


class MetricsRead(Message):
    number: str
    families: list[Family]


class ReadMetrics(Request[MetricsRead]):
    pass


class CallTaken(Message):
    response: Json


class TakeCall(Request[CallTaken]):
    """From a worker that is full. `request` is as the edge that is named `source` received it."""

    source: str
    request: Json


# To a session's owner


class Release(Request[Done]):
    project: str
    session_id: str
    caller: str | None


class Execute(Request[Done]):
    who: Principal
    session_id: str
    command: Annotated[commands.AnyCommand, _AS_SENT]


class Announce(Request[Done]):
    project: str
    session_id: str
    files: list[inputs.FileKept]
    bound: list[list[Json]]


class Delete(Request[Done]):
    project: str
    session_id: str
    sync_context: bool | None
    before_ms: int | None


class Connect(Request[Done]):
    """Events come back as bytes, before `Done`. Meanwhile, `Relayed` and `Leave` may be sent."""

    who: Principal
    session_id: str
    hello: Annotated[commands.Hello, _AS_SENT]


class Relayed(Message):
    message: Annotated[
        commands.Command | commands.Playback | commands.Offer, Field(discriminator="type"), _AS_SENT
    ]


class Leave(Message):
    """The client has left, and was not cut off."""


class Entered(Message):
    address: Address


class EnterWorkspace(Request[Entered]):
    """The session is not idle while the channel is open. `Done` says that it has moved."""

    project: str
    session_id: str
    admitted: bool


class SentOperation(Output):
    op: str
    arguments: str
    """JSON text, in which an operation and its result may hold bytes."""

    @classmethod
    def of(cls, operation: Operation[Any]) -> Self:
        arguments = operation.model_dump_json(exclude_unset=True, context="reveal")
        return cls(op=operation.op, arguments=arguments)

    def parsed(self) -> Operation[Any]:
        if not (kind := operations().get(self.op)):
            raise OtherRelease(f"one does not know the operation {self.op}")
        try:
            return kind.model_validate_json(self.arguments)
        except ValidationError as error:
            raise OtherRelease(f"one cannot read {self.op} ({explain(error)})") from None


class Returned(Message):
    result: str
    kept: list[inputs.FileKept]

    @classmethod
    def of(cls, result: Result, kept: Sequence[inputs.FileKept] = ()) -> Self:
        return cls(result=result.model_dump_json(), kept=list(kept))

    def result_of(self, operation: Operation[R]) -> R:
        return cast(R, operation.returns.model_validate_json(self.result))


class CallTask(Request[Returned]):
    who: Principal
    session_id: str
    operation: SentOperation
    new_task_id: str
    material: str


# To a worker of a workspace's node


class Job(Request[A], Generic[A]):
    """Nothing is done, or answered, until the worker has sent `Ready` and been sent `Go`."""

    address: Address


class Ready(Message):
    pass


class Go(Message):
    pass


class Cancel(Message):
    """For a `CallWorkspace`, which goes on if its channel only closes."""


class Changed(Message):
    warnings: list[tuple[str, str]]


class ChangeWorkspace(Job[Changed]):
    step: Step
    owner: str


class EraseWorkspace(Job[Done]):
    now: bool


class Launch(Message):
    """Both are None if nothing runs."""

    instance_id: str | None = None
    enforced: Enforced | None = None


class ReadLaunch(Job[Launch]):
    pass


class CallWorkspace(Job[Returned]):
    operation: SentOperation
    show: bool


class Upload(Job[Returned]):
    """The bytes follow `Go`."""

    to: WorkspaceFile


class Downloading(Message):
    """The bytes follow."""

    size: int


class Download(Job[Downloading]):
    source: OnNode


class OpenPort(Job[Done]):
    """Bytes follow `Done`, both ways."""

    port: int
    instance_id: str


AnyJob = (
    ChangeWorkspace | EraseWorkspace | ReadLaunch | CallWorkspace | Upload | Download | OpenPort
)
