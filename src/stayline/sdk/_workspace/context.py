"""Placeholder."""

from stayline.sdk._blocking import Blocking
from stayline.sdk._workspace.port import Service


class AsyncContexts(Service): ...


class Contexts(Blocking[AsyncContexts]): ...


class AsyncSessionContexts(Service): ...


class SessionContexts(Blocking[AsyncSessionContexts]): ...
