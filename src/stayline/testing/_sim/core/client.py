"""A controller, which sends commands at any moment and now and then sends one again."""

from functools import partial

from stayline.core import State, inputs, waiting_calls
from stayline.protocol import commands
from stayline.protocol.errors import LimitReached, NotFound, WrongState
from stayline.testing._sim.core.worker import Action, Part, Worker


class Client(Part):
    def __init__(self, worker: Worker) -> None:
        self._sent: list[inputs.Command] = []
        super().__init__(worker)

    def actions(self) -> dict[Action, float]:
        return {
            self._say: 2,
            self._think: 2,
            self._press: 2,
            self._approve: 2,
            self._repeat: 1,
            partial(self._send_new, commands.Interrupt, commands.StartTurn): 1.5,
            partial(self._send_new, commands.KeepAlive): 1,
            partial(self._send_new, commands.Pause, commands.HangUp, commands.Stop): 0.6,
            self.go_on: 0 if self._worker.state.status == "running" else 30,
        }

    def new_id(self) -> str:
        return f"cmd{next(self._worker.ids)}"

    def send(self, command: inputs.Command) -> None:
        self._sent.append(command)
        recorded = _is_recorded(command, self._worker.state)
        try:
            self._worker.feed(command)
        except (LimitReached, NotFound, WrongState):
            return
        if recorded:
            self._worker.when_stored(partial(self._checks.commands.acknowledged.add, command.id))

    def go_on(self) -> None:
        self._send_new(commands.Resume if self._worker.state.status == "paused" else commands.Start)

    def _send_new(self, *kinds: type[inputs.ClientCommand]) -> None:
        self.send(self._random.choice(kinds).model_validate({"id": self.new_id()}))

    def _repeat(self) -> None:
        self.send(self._random.choice(self._sent))

    def _say(self) -> None:
        priority = self._random.choice(("INTERRUPT", "APPEND", "IGNORE"))
        self.send(commands.Say.model_validate(self._request() | {"priority": priority}))

    def _think(self) -> None:
        when = self._random.choice(("interrupt", "append", "ignore", "inject"))
        self.send(commands.Think.model_validate(self._request() | {"on_listening": when}))

    def _request(self) -> dict[str, object]:
        name = self.new_id()
        return {"id": name, "text": f"{name} please", "interruptable": not self._worker.chance(0.2)}

    def _press(self) -> None:
        keys = "".join(self._random.choices("0123456789*##", k=self._random.randint(1, 5)))
        self.send(commands.Press(id=self.new_id(), keys=keys))

    def _approve(self) -> None:
        for call in waiting_calls(self._worker.state)[:1]:
            call_id, approved = call.request.id, self._worker.chance(0.7)
            self.send(commands.Approve(id=self.new_id(), call_id=call_id, approved=approved))


def _is_recorded(command: inputs.Command, state: State) -> bool:
    """Whether the journal must name it, if it is taken. Some have nothing to change."""
    match command:
        case commands.Pause():
            return state.status != "paused"
        case commands.Resume():
            return state.status == "paused"
        case commands.Stop() | commands.HangUp():
            repeated = isinstance(command, commands.HangUp) and state.hang_up
            return not (repeated or state.status in ("stopping", "stopped"))
        case commands.StartTurn():
            return state.agent.turn.interrupt_on in ("words", "any_sound")
    unnamed = commands.KeepAlive | commands.LineStatus | inputs.StartTask | inputs.TerminateTask
    return not isinstance(command, unnamed)
