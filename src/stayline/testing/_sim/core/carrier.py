"""A phone carrier. Its reports may be repeated or out of order, and a transfer may go any way."""

from functools import partial

from stayline.core import effects
from stayline.protocol import commands
from stayline.protocol.phone import Leg, LineStatus
from stayline.testing._sim.core.client import Client
from stayline.testing._sim.core.worker import Action, Part, Worker

_CALL: dict[LineStatus, float] = {"dialling": 1, "ringing": 2, "answered": 6, "completed": 0.5}
_TRANSFER_ENDS: tuple[LineStatus, ...] = ("completed", "busy", "no_answer", "failed", "canceled")


class Carrier(Part):
    def __init__(self, worker: Worker, client: Client) -> None:
        self._client = client
        super().__init__(worker)

    def reset(self) -> None:
        self._worker.later(500, self._follow_transfer)

    def actions(self) -> dict[Action, float]:
        return (
            {self._report_call: 1.5, self._transfer: 1.2} if self._worker.state.spec.phone else {}
        )

    def perform(self, effect: effects.Effect) -> None:
        if isinstance(effect, effects.CloseResponder):
            self._worker.when_stored(self._follow_transfer)

    def _transfer(self) -> None:
        self._client.send(commands.Transfer(id=self._client.new_id(), destination="sales"))

    def _report_call(self) -> None:
        self._report("call", self._random.choices(list(_CALL), list(_CALL.values()))[0])

    def _follow_transfer(self) -> None:
        """If the caller hangs up before it is dialled, nothing is ever reported."""
        worker, state = self._worker, self._worker.state
        if not state.transferring or (not state.transfer_dialled and worker.chance(0.3)):
            return
        for status in ("dialling", "ringing"):
            worker.later(self._random.randint(0, 900), partial(self._report, "transfer", status))
        end = partial(self._report, "transfer", self._random.choice(_TRANSFER_ENDS))
        worker.later(self._random.choice((800, 3_000, 8_000)), end)

    def _report(self, leg: Leg, status: LineStatus) -> None:
        self._client.send(commands.LineStatus(id=self._client.new_id(), leg=leg, status=status))
