"""A real, throw-away PostgreSQL server on loopback, and PgBouncer in front of it."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.ports import free_port, listens
from tests.programs import need
from tests.workspace.waiting import eventually

PASSWORD = "pg-test-password"
# PostgreSQL refuses to run as root.
_USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "shared_buffers": "32MB",
}


class Postgres:
    """Its log is in `folder`. A restart keeps the data and the port."""

    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        self._programs = Path(need("initdb", *map(str, debian))).resolve().parent
        folder.mkdir(parents=True, exist_ok=True)
        self._log, self.process = folder / "postgres.log", None
        self.port = free_port()

    def __enter__(self):
        # Not in `folder`, which another user may be unable to reach.
        self._home = Path(tempfile.mkdtemp(prefix="stayline-postgres-"))
        try:
            (self._home / "password").write_text(PASSWORD)
            for path in (self._home, self._home / "password") if _USER else ():
                shutil.chown(path, _USER["user"])
            options = ["--username=stayline", "--pwfile=password", "--auth=scram-sha-256"]
            options += ["--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
            assert self._spawn("initdb", *options, "data").wait() == 0, self.log
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._home)

    @property
    def log(self):
        return self._log.read_text()

    def url(self, name):
        """Makes an empty database, in place of any of that name."""
        self.sql(f'DROP DATABASE IF EXISTS "{name}" WITH (FORCE)', f'CREATE DATABASE "{name}"')
        return self._url(name)

    def sql(self, *statements, url=None):
        """What they print, in the database at `url` or else in the server's own."""
        command = [self._programs / "psql", "-XAtq", "-vON_ERROR_STOP=1"]
        command += [f"--command={statement}" for statement in statements]
        done = subprocess.run(
            [*command, url or self._url("postgres")], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def start(self):
        """Returns once it takes connections. It may be running already."""
        if self.process:
            return
        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        self.process = self._spawn("postgres", "-D", "data", "-p", str(self.port), *settings)
        mark, deadline = self._home / "data" / "postmaster.pid", time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if "ready" in mark.read_text().split():
                    return
            time.sleep(0.01)
        raise AssertionError(f"PostgreSQL did not start:\n{self.log}")

    def stop(self):
        """Cuts every connection, and waits for no client."""
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(60)
            self.process = None

    @contextmanager
    def frozen(self):
        """Meanwhile its connections stay open, and nothing answers."""
        server = psutil.Process(self.process.pid)
        server.suspend()
        processes = [server, *server.children()]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    @contextmanager
    def with_tls(self):
        """Yields its certificate, which signs itself, and is for the name localhost."""
        request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        request += ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        request += ["-keyout", "data/server.key", "-out", "data/server.crt"]
        assert self._spawn(need("openssl"), *request).wait() == 0, self.log
        self._set_tls("on")
        try:
            yield self._home / "data" / "server.crt"
        finally:
            self._set_tls("off")

    @contextmanager
    def pooler(self, url, **settings):
        """Yields the URL that leads through PgBouncer to the database at `url`."""
        port, file = free_port(), self._home / "pgbouncer.ini"
        settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        server = f"host=127.0.0.1 port={self.port} user=stayline password={PASSWORD}"
        lines = ["[databases]", f"* = {server}", "[pgbouncer]", "auth_type = any"]
        file.write_text("\n".join([*lines, *(f"{k} = {v}" for k, v in settings.items())]))
        with self._spawn(need("pgbouncer", "/usr/sbin/pgbouncer"), file) as process:
            try:
                eventually(lambda: listens(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def _set_tls(self, state):
        self.sql(f"ALTER SYSTEM SET ssl = {state}", "SELECT pg_reload_conf()")
        eventually(lambda: self.sql("SHOW ssl") == state)

    def _url(self, name):
        return f"postgresql://stayline:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _spawn(self, program, *arguments):
        with self._log.open("a") as log:
            command = [self._programs / program, *arguments]
            return subprocess.Popen(command, cwd=self._home, stdout=log, stderr=log, **_USER)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
