"""Placeholder."""

from stayline.sdk._blocking import Blocking
from stayline.sdk._workspace.port import Service


class AsyncGit(Service): ...


class Git(Blocking[AsyncGit]): ...
