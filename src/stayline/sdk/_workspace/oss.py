"""Moves files between the workspace and object storage. The host must be in `allow_hosts`."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from stayline.protocol.operations import oss
from stayline.protocol.operations.fs import FileInfo
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._checked import checked
from stayline.sdk._workspace.port import Port, Remote, Service


class AccountOptions(TypedDict, total=False):
    access_key_id: str
    secret_access_key: str
    session_token: str | None
    endpoint: str | None
    region: str
    virtual_host: bool | None


class TransferOptions(AccountOptions, total=False):
    url: str
    bucket: str
    key: str
    headers: Mapping[str, str]
    timeout: float


class AsyncOss(Service):
    def __init__(self, port: Port) -> None:
        super().__init__(port)
        self._account: dict[str, Any] = {}

    def configure(self, **account: Unpack[AccountOptions]) -> None:
        """Sets the account for later calls on this object. Nothing is sent or stored."""
        with checked("oss.configure"):
            self._account = dict(oss.Account.model_validate(_given(account)))

    async def upload(self, path: Remote, **to: Unpack[TransferOptions]) -> FileInfo:
        """Sends a file of the workspace to a signed `url`, or to a `bucket` and `key`."""
        return await self._port.ask(oss.Upload, path=path, **self._completed(to))

    async def download(self, path: Remote, **source: Unpack[TransferOptions]) -> FileInfo:
        """Fetches a `url`, or a `bucket` and `key`, to this path. It lands whole or not at all."""
        return await self._port.ask(oss.Download, path=path, **self._completed(source))

    def _completed(self, options: Mapping[str, Any]) -> dict[str, Any]:
        rest = _given(options)
        account = {name: rest.pop(name) for name in oss.Account.model_fields if name in rest}
        if "url" not in rest:
            # A token belongs to the keys that it came with.
            stale = {"session_token": None} if "access_key_id" in account else {}
            account = self._account | stale | account
        return rest | {"account": account or None}


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class Oss(Blocking[AsyncOss]):
    upload = blocking(AsyncOss.upload)
    download = blocking(AsyncOss.download)

    def configure(self, **account: Unpack[AccountOptions]) -> None:
        """Sets the account for later calls on this object. Nothing is sent or stored."""
        self._twin.configure(**account)
