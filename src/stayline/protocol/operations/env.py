"""The variables that each new command, terminal and kernel is given."""

from stayline.protocol.operations.base import Done, Operation, Result, operation
from stayline.protocol.workspace import Argument, VariableName


class Variables(Result):
    variables: dict[str, str]


@operation("env.get", tool="get_env")
class Get(Operation[Variables]):
    """Get environment variables: these, or else all."""

    names: list[VariableName] | None = None


@operation("env.set", tool="set_env")
class Set(Operation[Done]):
    """Set environment variables for later commands. A null value removes one."""

    variables: dict[VariableName, Argument | None]
