"""API keys. The store holds only their hashes, and each worker keeps a copy that it refreshes.

A key can also be configured: the first one, or a credential that a dialect checks for itself.
Every token and link names the id of a key, and is good only while that key stands.
"""

import hashlib
import hmac
import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from urllib.parse import quote

from stayline.config.folder import DataFolder
from stayline.config.log import log
from stayline.protocol.errors import NotFound, Unauthorized
from stayline.protocol.principal import DEFAULT_PROJECT, Principal
from stayline.store.sessions import KeyValue, Store

REFRESH_S = 0.5
_KIND, _PREFIX, _FIRST_SEEN = "api key", "slk", "configured keys"


@dataclass(frozen=True, slots=True)
class ApiKey:
    """A key is random and long, so a plain hash cannot be turned back into it."""

    id: str
    project: str
    name: str
    sha256: str
    created_at_ms: int
    revoked_at_ms: int | None = None
    version: int = 1


async def create(store: Store, project: str, name: str, now_ms: int) -> tuple[ApiKey, str]:
    key_id = secrets.token_hex(6)
    secret = f"{_PREFIX}_{key_id}_{secrets.token_hex(24)}"
    await _save(store, key := ApiKey(key_id, project, name, _hash(secret), now_ms))
    return key, secret


async def every(store: Store) -> list[ApiKey]:
    keys = [ApiKey(**json.loads(note.data)) for note in await store.notes(_KIND)]
    return sorted(keys, key=lambda key: key.created_at_ms)


async def revoke(store: Store, key_id: str, now_ms: int) -> None:
    if not (key := next((key for key in await every(store) if key.id == key_id), None)):
        raise NotFound("There is no key with that id. List them with: stayline keys list")
    await _save(store, replace(key, revoked_at_ms=key.revoked_at_ms or now_ms))


class Revocations:
    """A copy in the data folder, since a database that is restored forgets the latest."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder.revoked_keys
        self._at_ms = {
            file.name: int(file.stat().st_mtime * 1000) for file in self._folder.glob("*")
        }

    async def reconcile(self, store: Store) -> tuple[list[ApiKey], list[ApiKey]]:
        """Makes each side know the other's. Returns every key, and those that had come back."""
        keys, revived = [], []
        for key in await every(store):
            if key.revoked_at_ms and key.id not in self._at_ms:
                self._keep(key.id, key.revoked_at_ms)
            elif key.id in self._at_ms and not key.revoked_at_ms:
                await _save(store, key := replace(key, revoked_at_ms=self._at_ms[key.id] or 1))
                revived.append(key)
            keys.append(key)
        return keys, revived

    def _keep(self, key_id: str, at_ms: int) -> None:
        with suppress(OSError):  # A full disk must not keep the key alive. It is tried again.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / quote(key_id, safe="")).touch()
            self._at_ms[key_id] = at_ms


class KeyRing:
    def __init__(
        self, store: Store, configured: Mapping[str, str], revocations: Revocations | None
    ) -> None:
        """`configured` has the id of each such key, and its name. The first key's name is empty."""
        self._store, self._configured, self._revocations = store, configured, revocations
        self.first_id = next(key_id for key_id, name in configured.items() if not name)
        self._keys: dict[str, ApiKey] = {}
        self._old_ids: set[str] = set()
        self._watchers: dict[object, tuple[str, Callable[[], None]]] = {}

    async def open(self) -> None:
        """Older tokens name a configured key only by its place, and not by what it was.

        They stand for as long as it is the key that this database first saw there.
        """
        if not (notes := await self._store.notes(_FIRST_SEEN)):
            data = json.dumps({"version": 1, "ids": list(self._configured)})
            notes = [KeyValue(_FIRST_SEEN, "ids", DEFAULT_PROJECT, 0, data)]
            await self._store.put_note(notes[0])
        unchanged = self._configured.keys() & json.loads(notes[0].data)["ids"]
        names = (self._configured[key_id] for key_id in unchanged)
        self._old_ids = {name and f"outside:{name}" for name in names}
        await self.refresh()

    async def refresh(self) -> None:
        assert self._revocations, "only a server follows the stored keys"
        keys, revived = await self._revocations.reconcile(self._store)
        for key in revived:
            log.warning("The database had forgotten a revoke, which is done again", key=key.id)
        self._keys = {key.id: key for key in keys}
        for key_id, on_revoked in list(self._watchers.values()):
            if not self.stands(key_id):
                on_revoked()

    @contextmanager
    def watching(self, key_id: str, on_revoked: Callable[[], None]) -> Iterator[None]:
        self._watchers[mark := object()] = key_id, on_revoked
        try:
            yield
        finally:
            del self._watchers[mark]

    def standing_in(self, project: str) -> list[str]:
        """The ids of its stored keys, and of the configured ones."""
        stored = (key.id for key in self._keys.values() if key.project == project)
        return list(filter(self.stands, [*self._configured, *self._old_ids, *stored]))

    def holder_of(self, credential: str) -> Principal | None:
        key = self._keys.get(credential.removeprefix(f"{_PREFIX}_").partition("_")[0])
        if key and hmac.compare_digest(key.sha256, _hash(credential)):
            return Principal("client", key.project, key_id=key.id)
        return None

    def stands(self, key_id: str) -> bool:
        if key := self._keys.get(key_id):
            return not key.revoked_at_ms
        return key_id in self._configured or key_id in self._old_ids

    def check(self, principal: Principal) -> None:
        """A token falls with the key that made it."""
        # An older server's token for the talk page. It may be in that server's log.
        logged = principal.kind == "guest" and not (principal.agent or principal.key_id)
        if (logged and self.first_id) or not self.stands(principal.key_id):
            raise Unauthorized(
                "This key, or the one that made this token, has been revoked or changed."
            )


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


async def _save(store: Store, key: ApiKey) -> None:
    await store.put_note(KeyValue(_KIND, key.id, key.project, 0, json.dumps(asdict(key))))
