"""Runs the `stayline` command as a user would."""

import subprocess
import sys


def stayline(*arguments, cwd=None, succeeds=True, **options):
    done = subprocess.run(
        [sys.executable, "-m", "stayline", *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        **options,
    )
    assert (done.returncode == 0) == succeeds and "Traceback" not in done.stderr, done.stderr
    return done
