"""Moves a file between a workspace and object storage, under the workspace's network policy."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, field_validator, model_validator

from stayline.protocol.base import Input
from stayline.protocol.fields import Name, Secret, Secrets
from stayline.protocol.operations.base import Operation, Timeout, operation
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.workspace import InnerPath


def _is_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0 and parts.username is None
    except ValueError:
        return False
    return bool(usable and re.fullmatch(r"https?://[!-~]{1,16000}", url))


class Account(Input):
    """Access to S3, or to a service that speaks its protocol."""

    access_key_id: Name
    secret_access_key: Secret
    session_token: Secret | None = None
    endpoint: str | None = Field(default=None, description="By default, Amazon's for the region.")
    region: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]{1,64}$")] = "us-east-1"
    virtual_host: bool | None = Field(
        default=None, description="Put the bucket in the host name. By default, with no endpoint."
    )

    @field_validator("endpoint")
    @classmethod
    def _is_whole(cls, endpoint: str | None) -> str | None:
        if endpoint is not None and (not _is_url(endpoint) or re.search("[?#]", endpoint)):
            raise ValueError("must be a whole URL, such as https://s3.example.com")
        return endpoint


class Transfer(Input):
    """Takes a signed `url`, or else `bucket`, `key` and `account`."""

    path: InnerPath
    url: Secret | None = None
    bucket: (
        Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{1,254}$")] | None
    ) = None
    key: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    account: Account | None = None
    headers: Secrets = Field(default_factory=dict, description="Any that `url` was signed with.")
    timeout: Timeout = 600

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if self.url is None:
            if not (self.bucket and self.key and self.account):
                raise ValueError("give a url, or else a bucket, a key and an account's keys")
        elif self.bucket or self.key or self.account:
            raise ValueError("a url is enough by itself. Leave out the bucket, key and account")
        elif not _is_url(self.url.get_secret_value()):
            raise ValueError("url must be a whole http or https URL, percent-encoded")
        for name, value in self.headers.items():
            if name in ("host", "content-length", "transfer-encoding", "range"):
                raise ValueError(f"the header {name} cannot be set")
            if not re.fullmatch(r"[ -~]{0,8000}", value.get_secret_value()):
                raise ValueError(f"the header {name} must be one line of ASCII")
        return self


@operation("oss.upload")
class Upload(Transfer, Operation[FileInfo]):
    """Sends a file of the workspace to a bucket or a signed URL."""


@operation("oss.download")
class Download(Transfer, Operation[FileInfo]):
    """Fetches an object into the workspace. If that fails, the old file stays."""
