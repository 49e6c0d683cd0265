"""Whether a conversation has come to rest, going by its events."""

from stayline.protocol import events


class Activity:
    def __init__(self) -> None:
        self.last_seq = self.turns_started = 0
        self._user_speaking = self._in_turn = False
        self._requests: set[str] = set()

    @property
    def at_rest(self) -> bool:
        """All that the user said has been answered, or found to be noise."""
        return not (self._user_speaking or self._in_turn or self._requests)

    def notice(self, event: object) -> None:
        if isinstance(event, events.DurableEvent):
            self.last_seq = event.seq
        match event:
            case events.UserSpeaking(speaking=True):
                self._user_speaking = True
            case events.UserPartial(text="") | events.UserSaid(spoke_from_ms=int()):
                self._user_speaking = False
            case events.RequestQueued():
                self._requests.add(event.command)
            case events.RequestDropped():
                self._requests.discard(event.command)
            case events.TurnStarted():
                self.turns_started += 1
                self._in_turn = True
                self._requests.difference_update(event.commands)
                self._user_speaking &= event.cause != "voice"
            case events.TurnEnded():
                self._in_turn = False
