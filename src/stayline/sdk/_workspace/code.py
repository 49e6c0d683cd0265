"""Placeholder."""

from stayline.sdk._blocking import Blocking
from stayline.sdk._workspace.port import Service


class AsyncCode(Service): ...


class Code(Blocking[AsyncCode]): ...
