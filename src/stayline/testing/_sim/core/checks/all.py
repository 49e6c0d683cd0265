"""One of each check, by name for the parts of the simulation that tell them what happened."""

from collections.abc import Iterator

from stayline.testing._sim.core.checks import models, phone, replies, session, speech, tools
from stayline.testing._sim.core.checks.base import Check


class Checks:
    def __init__(self) -> None:
        self.replies = replies.ReplyCheck()
        self.words = speech.WordCheck()
        self.recognition = speech.RecognitionCheck()
        self.tools = tools.ToolCheck()
        self.tasks = tools.TaskCheck()
        self.keys = phone.KeyCheck()
        self.line = phone.LineCheck()
        self.connection = models.ConnectionCheck()
        self.updates = models.UpdateCheck()
        self.commands = session.CommandCheck()
        self.reports = session.ReportCheck()
        self.stops = session.StopCheck()

    def __iter__(self) -> Iterator[Check]:
        return iter(vars(self).values())
