"""No key is lost or answered twice, and a transfer ends in a resume or a stop."""

from stayline.core import State, Step, inputs, records
from stayline.protocol import commands
from stayline.protocol.phone import UNANSWERED, UNDER_WAY
from stayline.testing._sim.core.checks.base import Check, Journal, made


class KeyCheck(Check):
    def __init__(self) -> None:
        self._pressed: dict[str, str] = {}

    def handled(self, event: inputs.Input, step: Step) -> None:
        if isinstance(event, commands.Press):
            self._pressed[event.id] = event.keys

    def settled(self, state: State, journal: Journal) -> None:
        check_keys_answered(self._pressed, journal)


def check_keys_answered(pressed: dict[str, str], journal: Journal) -> None:
    """`pressed` has each command's keys. A stop or a transfer drops those that are waiting."""
    waiting, keypad_turn = "", None
    for record, _ in journal:
        match record:
            case records.KeysPressed():
                waiting += pressed[record.command]
            case records.TurnStarted(cause="keypad"):
                keypad_turn = record.turn
            case records.UserSaid() if record.turn == keypad_turn:
                assert waiting.startswith(record.text), "1: keys were lost or answered twice"
                assert "#" not in record.text[:-1], "the end key did not end an input"
                waiting = waiting.removeprefix(record.text)
            case records.StatusChanged(status="stopped" | "error"):
                waiting = ""
            case records.StatusChanged(reason="transfer"):
                waiting = ""
    assert not waiting, "1: keys were never answered"


class LineCheck(Check):
    def handled(self, event: inputs.Input, step: Step) -> None:
        state = step.state
        for change in made(records.LineChanged, step):
            if change.status in UNDER_WAY:
                continue
            if change.leg == "call" or change.status in ("completed", "canceled"):
                assert state.status in ("stopping", "stopped"), "a session outlived its call"
            else:
                assert state.status == "starting", "1: a failed transfer left the caller alone"
                assert state.unreported, "1: the model was not told that a transfer failed"

    def settled(self, state: State, journal: Journal) -> None:
        transferring = answered = False
        for record, _ in journal:
            match record:
                case records.TransferRequested():
                    assert not transferring, "two transfers at once"
                    transferring = True
                case records.LineChanged(leg="transfer"):
                    assert transferring, "a transfer was reported that nobody had asked for"
                    transferring = record.status in UNDER_WAY
                case records.LineChanged(leg="call"):
                    assert not (answered and record.status in UNANSWERED), "an answered call rang"
                    answered = answered or record.status == "answered"
                case records.StatusChanged(status="stopped" | "error"):
                    transferring = False
        assert not transferring, "1: a transfer ended in neither a resume nor a stop"
