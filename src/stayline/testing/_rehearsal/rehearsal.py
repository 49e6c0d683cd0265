"""The sync face of a script. The call runs on a thread of its own, so any test can drive it."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AsyncExitStack
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from stayline.audio.pcm import Audio
from stayline.protocol.errors import InvalidRequest, WrongState
from stayline.protocol.events import Event
from stayline.protocol.views import Message, Turn
from stayline.sdk._agent.base import definition_of
from stayline.sdk._agent.settings import SessionOptions
from stayline.sdk._api.agent import Agent
from stayline.sdk._checked import refuse_unknown
from stayline.testing._rehearsal import targets
from stayline.testing._rehearsal.clock import VirtualLoop
from stayline.testing._rehearsal.log import ToolRun
from stayline.testing._rehearsal.script import Script, Unmet, check_seconds

P = ParamSpec("P")
T = TypeVar("T")
_CLOSE_S = 10
_HEADING = "The call so far, in seconds:"


def _step(
    method: Callable[Concatenate[Script, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Rehearsal", P], T]:
    @wraps(method, assigned=("__name__", "__doc__"))
    def step(self: "Rehearsal", /, *args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True  # pytest then points at the line of the user's test.
        if not self._thread:
            raise WrongState(f"Call {method.__name__} inside `with Rehearsal(agent) as call:`.")
        try:
            return self._thread.run(method(self._started, *args, **kwargs))
        except Unmet as unmet:
            message = f"{unmet}\n{_HEADING}\n{self.timeline}"
        raise AssertionError(message)

    return step


class Rehearsal:
    """Calls an agent, with its own tools and hooks, as a script says. Use it with `with`.

    By default time is virtual, and only the agent's think stage is its own. With `real_audio`, all
    its stages run in real time, wherever its client says. A step that waits gives up after
    `patience` seconds. `caller_tools` are those that a page would run. The rest are the options of
    `Agent.create_session`.
    """

    def __init__(
        self,
        agent: Agent,
        *,
        real_audio: bool = False,
        patience: float = 60,
        caller_tools: Mapping[str, Callable[..., Any]] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        if not isinstance(agent, Agent):
            raise InvalidRequest(f"Rehearsal takes an Agent, not {type(agent).__name__}.")
        refuse_unknown("Rehearsal", options, SessionOptions)
        check_seconds(patience=patience)
        self._agent, self._spec = agent, definition_of(agent).session_spec(options)
        self._real_audio, self._patience, self._tools = real_audio, patience, caller_tools or {}
        self._thread: _LoopThread | None = None
        self._script: Script | None = None
        self._ended_at = 0.0

    def __enter__(self) -> Self:
        if self._thread:
            raise WrongState("This rehearsal is under way. Make another for a second call.")
        thread = _LoopThread(asyncio.new_event_loop() if self._real_audio else VirtualLoop())
        try:
            self._exits = thread.run(self._open())
        except BaseException:
            thread.stop()
            raise
        self._thread = thread
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        assert self._thread
        if isinstance(error, AssertionError) and _HEADING not in str(error):
            error.add_note(f"{_HEADING}\n{self.timeline}")
        self._ended_at = self.time
        thread, self._thread = self._thread, None
        try:
            thread.run(self._exits.aclose())
        finally:
            thread.stop()

    say = _step(Script.say)
    interrupt = _step(Script.interrupt)
    cough = _step(Script.cough)
    type = _step(Script.type)
    wait = _step(Script.wait)
    stay_silent = _step(Script.stay_silent)
    drop_network = _step(Script.drop_network)
    expect_words = _step(Script.expect_words)
    expect_tool = _step(Script.expect_tool)
    expect_no_tool = _step(Script.expect_no_tool)
    expect_silence = _step(Script.expect_silence)
    expect_hang_up = _step(Script.expect_hang_up)

    @property
    def time(self) -> float:
        """Seconds since the caller joined."""
        return self._started.log.now if self._thread else self._ended_at

    @property
    def heard(self) -> list[str]:
        """What the caller heard of each reply."""
        return [text.strip() for text in list(self._started.log.replies.values())]

    @property
    def audio(self) -> Audio:
        """All that the caller's speaker played, without the gaps."""
        return self._started.line.audio

    @property
    def tool_calls(self) -> list[ToolRun]:
        return list(self._started.log.tools.values())

    @property
    def events(self) -> list[Event]:
        return list(self._started.log.events)

    @property
    def history(self) -> list[Message]:
        return self._record()[0]

    @property
    def turns(self) -> list[Turn]:
        return self._record()[1]

    @property
    def timeline(self) -> str:
        """The call so far, as a failure shows it."""
        return self._started.log.timeline

    @property
    def _started(self) -> Script:
        if not self._script:
            raise WrongState("The call has not begun. Use `with Rehearsal(agent) as call:`.")
        return self._script

    def _record(self) -> tuple[list[Message], list[Turn]]:
        if self._thread:
            self._thread.run(self._started.read_record())
        return self._started.record

    async def _open(self) -> AsyncExitStack:
        async with AsyncExitStack() as exits:
            place = targets.real if self._real_audio else targets.virtual
            target = await exits.enter_async_context(place(self._agent, self._spec))
            script = Script(target, self._patience, self._tools)
            await exits.enter_async_context(script.on_call())
            self._script = script
            return exits.pop_all()


class _LoopThread:
    """Virtual time passes only while `run` is waiting, so a slow test or a debugger costs none."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._stopping = loop, asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="stayline-rehearsal", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self._thread:
            work.close()
            raise WrongState("A rehearsal is driven by the test, not by an async tool or hook.")
        future = asyncio.run_coroutine_threadsafe(self._with_time(work), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # For Ctrl-C, or the test runner's time limit.

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(_CLOSE_S)

    async def _with_time(self, work: Coroutine[Any, Any, T]) -> T:
        if not isinstance(loop := self._loop, VirtualLoop):
            return await work
        with loop.running():
            try:
                return await work
            finally:
                await asyncio.sleep(1e-6)  # All that is due now happens before the test goes on.

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())
            if isinstance(self._loop, VirtualLoop):
                self._loop.keep_real_time()
