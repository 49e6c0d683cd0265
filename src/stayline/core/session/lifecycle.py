"""The session's status, and how long it may stay in each."""

from typing import Any, Literal

from stayline.core.journal import records
from stayline.core.step import Step
from stayline.protocol.specs import Status

Trigger = Literal["start", "opened", "recovered", "failed", "pause", "resume", "stop", "closed"]

TRANSITIONS: dict[tuple[Status, Trigger], Status] = {
    ("idle", "start"): "starting",
    ("stopped", "start"): "starting",
    ("error", "start"): "starting",
    ("starting", "opened"): "running",
    ("starting", "recovered"): "starting",
    ("running", "recovered"): "starting",
    ("starting", "failed"): "error",
    ("running", "failed"): "error",
    ("running", "pause"): "paused",
    ("paused", "resume"): "starting",
    ("paused", "stop"): "stopping",
    ("idle", "stop"): "stopped",
    ("error", "stop"): "stopped",
    ("starting", "stop"): "stopping",
    ("running", "stop"): "stopping",
    ("stopping", "closed"): "stopped",
}

# Starting may have to load a model. Stopping waits a little for tools, whose results matter.
LIMITS_MS: dict[Status, int] = {"starting": 120_000, "stopping": 3_000}
SYNC_MS = 660_000  # What a workspace with contexts may add to a start.


class Lifecycle:
    def __init__(self) -> None:
        self.deadline_ms: int | None = None

    def stop_waiting(self) -> None:
        self.deadline_ms = None

    def move(
        self,
        step: Step,
        trigger: Trigger,
        reason: str | None = None,
        *,
        stages: list[dict[str, Any]] | None = None,
        command: str | None = None,
    ) -> bool:
        """Makes the transition, if there is one from this status."""
        status = TRANSITIONS.get((step.state.status, trigger))
        if status is None:
            return False
        step.record(records.StatusChanged(status, reason, stages or [], command, step.take_usage()))
        self.deadline_ms = step.now_ms + LIMITS_MS[status] if status in LIMITS_MS else None
        workspace = step.state.spec.workspace
        if self.deadline_ms and status == "starting" and workspace and workspace.contexts:
            self.deadline_ms += SYNC_MS
        return True
