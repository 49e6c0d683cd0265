"""What the core knows of a session's workspace: whether it is up, and whether it is in use."""

from typing import Literal

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.step import Step


class WorkspacePart:
    def __init__(self) -> None:
        self.phase: Literal["down", "up", "releasing"] = "down"
        self.busy = False

    def opened(self, step: Step) -> None:
        self.phase = "up" if step.state.spec.workspace else "down"

    def freeze(self, step: Step) -> None:
        if self.phase == "up":
            step.do(effects.FreezeWorkspace())

    def release(self, step: Step) -> None:
        """The engine bounds how long this takes."""
        if self.phase == "up":
            self.phase = "releasing"
            step.do(effects.ReleaseWorkspace())

    def notice(self, step: Step, fact: inputs.WorkspaceFact) -> None:
        match fact:
            case inputs.WorkspaceUsed():
                self.busy = fact.busy
            case inputs.WorkspaceSettled():
                if fact.released and self.phase == "releasing":
                    self.phase = "down"
                if fact.error:
                    step.record(
                        records.ProblemReported("error", fact.error.code, fact.error.message)
                    )
            case inputs.ContextsBound():
                step.record(records.ContextsBound(fact.bindings))
            case inputs.FileKept():
                step.record(
                    records.FileShown(
                        fact.file_id, fact.name, fact.media_type, fact.size, fact.call_id
                    )
                )
