"""What the readers of Chat Completions and of the Responses API have in common. No I/O."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from stayline.providers._shared.http import Route
from stayline.providers._vendors.openai.refs import Given
from stayline.providers._vendors.openai.routes import CHECK_SERVER


@dataclass(slots=True)
class Call:
    name: str
    arguments: str
    given: Given


class Reply(ABC):
    def __init__(self, route: Route) -> None:
        self._route = route
        self.finish_reason: str | None = None
        """In the words of Chat Completions."""
        self.over = False
        """Whether the stream has said that nothing follows."""
        self.spoke = False
        self.reasoned = False
        """Whether reasoning has come, apart from the text."""
        self.held_bytes = 0

    @abstractmethod
    def add(self, payload: bytes) -> str:
        """Takes one event, and returns the text in it that is to be spoken."""

    @abstractmethod
    def _calls(self) -> list[Call]: ...

    def ended(self) -> list[Call]:
        """The tool calls. Words that were cut short are still a reply, but a call never is."""
        calls, error, outage = self._calls(), self._route.error, self._route.outage
        match self.finish_reason:
            case None:
                raise outage("ended its answer before the reply was whole", advice=CHECK_SERVER)
            case "error" | "abort":
                raise outage("gave up on the reply", advice="See the server's log.")
            case "length" if calls or not self.spoke:
                raise error("ran out of tokens before it could reply", advice="Raise max_tokens.")
            case "content_filter" if calls or not self.spoke:
                raise error("withheld the reply under its content filter")
        if not all(call.name for call in calls):
            raise error("sent a tool call with no name", advice="Check that the model has tools.")
        return calls
