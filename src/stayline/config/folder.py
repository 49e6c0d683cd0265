"""The data folder: the database, the master secret and the first API key."""

import html
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from stayline.protocol.errors import InvalidRequest

_SHORTCUT = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={url}">
<title>Stayline</title>
<a href="{url}">Open the talk page</a>
"""


class DataFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.database = self.path / "stayline.db"
        self.revoked_keys = self.path / "revoked_keys"
        self._url = self.path / "server.url"
        self._made_late = self.path / "secret.late"
        self._shortcut = self.path / "talk.html"

    @classmethod
    def default(cls, *, embedded: bool = False) -> "DataFolder":
        path = Path(os.environ.get("STAYLINE_DATA") or platformdirs.user_data_dir("stayline"))
        return cls(path / "embedded" if embedded else path)

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InvalidRequest(
                f"Cannot use {self.path} as the data folder: {error.strerror}. "
                "Name another with --data or STAYLINE_DATA."
            ) from None

    def master_secret(self) -> bytes:
        if self.database.exists() and not self._has_secret():
            self._made_late.touch()
        secret = os.environ.get("STAYLINE_SECRET") or self._kept("secret", secrets.token_hex(32))
        if len(secret) < 16:
            raise InvalidRequest("STAYLINE_SECRET is too short. Use at least 16 random characters.")
        return secret.encode()

    def existing_secret(self) -> bytes | None:
        """The master secret, unless one would have to be made."""
        return self.master_secret() if self._has_secret() else None

    def may_have_lost_its_secret(self) -> bool:
        """The one in use was made after the database, as when STAYLINE_SECRET is forgotten."""
        return self._made_late.exists() and not os.environ.get("STAYLINE_SECRET")

    def _has_secret(self) -> bool:
        return bool(os.environ.get("STAYLINE_SECRET")) or (self.path / "secret").exists()

    def node(self) -> str:
        """The same for all the workers that share this folder, and its workspaces."""
        return self._kept("node", f"nod_{secrets.token_hex(6)}")

    def api_key(self) -> str:
        return os.environ.get("STAYLINE_API_KEY", "").strip() or self._kept(
            "api_key", f"slk_{secrets.token_hex(24)}"
        )

    @contextmanager
    def served_at(self, url: str) -> Iterator[None]:
        """Marks the folder as a running server's. The mark dies with the process."""
        with self.held():
            self._url.write_text(url)
            try:
                yield
            finally:
                self._shortcut.unlink(missing_ok=True)

    def shortcut_to(self, url: str) -> Path:
        """A private page that opens this URL, so that the URL need not be shown."""
        self._shortcut.unlink(missing_ok=True)
        self._shortcut.touch(mode=0o600, exist_ok=False)
        self._shortcut.write_text(_SHORTCUT.format(url=html.escape(url)), encoding="utf-8")
        return self._shortcut

    @contextmanager
    def held(self) -> Iterator[None]:
        """Meanwhile, no other server starts on the folder."""
        self.create()
        lock = self._lock()
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            user = f"The server at {url}" if (url := self.server_url()) else "Another process"
            raise InvalidRequest(
                f"{user} is using {self.path}. "
                "Stop it, or give this one its own folder with --data."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def has_served(self) -> bool:
        return self._url.exists()

    def server_url(self) -> str | None:
        """The address of the server that is running on this folder, if one is."""
        if not self.has_served():
            return None
        try:
            with self._lock().acquire(timeout=0.2):
                return None
        except filelock.Timeout:
            return self._url.read_text()

    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path / "server.lock")

    def _kept(self, name: str, fresh: str) -> str:
        """The contents of a private file, which the first process to ask creates."""
        path = self.path / name
        if not path.exists():
            self.create()
            with tempfile.NamedTemporaryFile("w", dir=self.path) as draft:
                draft.write(fresh + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        return path.read_text().strip()
