"""Tells a frozen process from one that is only busy."""

from contextlib import suppress

import psutil

LOOK_S = 1.0
_IDLE_LOOKS, _BUSY_LOOKS = 10, 300
_STALLED_LOOKS = 2
_SOME_WORK_S = 0.05  # More than idle threads use in all the idle looks together.


class Watchdog:
    """A process that owes an answer is frozen after 10 s of doing nothing, or 5 minutes of work.

    It counts looks and not time, so a machine that has slept finds nothing frozen as it wakes.
    """

    def __init__(self, pid: int) -> None:
        self._pid, self._worked_s = pid, 0.0
        self._silent = self._idle = 0

    @property
    def stalled(self) -> bool:
        """It may yet go on."""
        return self._idle >= _STALLED_LOOKS

    @property
    def frozen(self) -> bool:
        return self._idle >= _IDLE_LOOKS or self._silent >= _BUSY_LOOKS

    def answered(self) -> None:
        self._silent = self._idle = 0

    def look(self, *, owes_answer: bool) -> None:
        """Call every `LOOK_S`, unless it is paused on purpose. Its children's work counts."""
        with suppress(psutil.Error):  # One of them has just ended.
            process = psutil.Process(self._pid)
            if not owes_answer and process.status() != psutil.STATUS_STOPPED:
                self.answered()
                return
            family = [process, *process.children()]
            worked_s = sum(sum(each.cpu_times()[:2]) for each in family)
            reading = any(each.status() == psutil.STATUS_DISK_SLEEP for each in family)
            self._silent, self._idle = self._silent + 1, self._idle + 1
            if reading or abs(worked_s - self._worked_s) >= _SOME_WORK_S:
                self._worked_s, self._idle = worked_s, 0
