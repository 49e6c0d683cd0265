"""Frozen or only busy, judged on real processes. Looks are counted, so no test waits for them."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil

from stayline.process.watchdog import Watchdog
from tests.workspace.waiting import eventually


@contextmanager
def python(then):
    code = f"import sys; print(flush=True)\n{then}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def looked(watchdog, times, *, owes_answer):
    for _ in range(times):
        watchdog.look(owes_answer=owes_answer)
    return watchdog.stalled, watchdog.frozen


def test_doing_nothing_is_a_fault_only_while_an_answer_is_owed():
    with python("sys.stdin.read()") as process:
        watchdog = Watchdog(process.pid)
        assert looked(watchdog, 400, owes_answer=False) == (False, False)
        assert looked(watchdog, 4, owes_answer=True) == (True, False)
        watchdog.answered()
        assert looked(watchdog, 9, owes_answer=True) == (True, False)
        assert looked(watchdog, 2, owes_answer=True) == (True, True)


def test_a_stopped_process_is_frozen_though_nothing_was_asked_of_it():
    with python("sys.stdin.read()") as process:
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        assert looked(Watchdog(process.pid), 11, owes_answer=False) == (True, True)


def test_a_process_that_works_is_given_five_minutes():
    with python("while True: pass") as process:
        watchdog, used = Watchdog(process.pid), psutil.Process(process.pid).cpu_times
        watchdog.look(owes_answer=True)
        for _ in range(4):
            eventually(lambda enough=used().user + 0.06: used().user > enough)  # noqa: B008
            assert not looked(watchdog, 9, owes_answer=True)[1]
        watchdog._silent = 299
        eventually(lambda enough=used().user + 0.06: used().user > enough)  # noqa: B008
        assert looked(watchdog, 1, owes_answer=True) == (False, True)
