"""The shell, variables, metrics and object storage."""

import math
import os
import re

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.operations import env, oss, system
from stayline.protocol.operations.command import Run
from stayline.protocol.workspace import ROOT
from stayline.server.dialects.agentbay.calls import Call, Json, timestamp, unsupported
from stayline.server.dialects.agentbay.tools.table import Failure, tool

# The account is kept in the workspace's variables, where any worker finds it.
_ACCOUNT = {
    "access_key_id": "OSS_ACCESS_KEY_ID",
    "secret_access_key": "OSS_ACCESS_KEY_SECRET",
    "session_token": "OSS_SESSION_TOKEN",
    "endpoint": "OSS_ENDPOINT",
    "region": "OSS_REGION",
}


@tool()
async def shell(
    call: Call,
    /,
    command: str,
    timeout_ms: float = 50_000,
    cwd: str = ROOT,
    envs: dict[str, str] | None = None,
) -> Json:
    """Run a shell command, and get its output and exit code."""
    if re.search(r"setprop \w+\.(wy|wuying)\.", command):
        raise unsupported("the settings of AgentBay's own Android build")
    done = await call.do(Run(command=command, cwd=cwd, env=envs or {}, timeout=timeout_ms / 1000))
    stderr = done.stderr + "\nThe middle of the output was left out." * done.truncated
    reply = {"stdout": done.stdout, "stderr": stderr, "exit_code": done.exit_code}
    if done.timed_out:  # The client's error message is stderr, or else all of the reply.
        note = f"The command timed out after {timeout_ms:g} ms."
        return Failure(error=note, **reply | {"stderr": stderr and f"{stderr}\n{note}"})
    return reply if done.success else Failure(reply)


@tool()
async def set_env(call: Call, /, envs: list[dict[str, str]]) -> None:
    """Set variables for later commands. Each entry has a `key` and a `value`."""
    await call.do(env.Set(variables={each.get("key", ""): each.get("value") for each in envs}))


@tool()
async def get_env(call: Call, /, keys: list[str] | None = None) -> Json:
    """Get these environment variables, or all of them."""
    return (await call.do(env.Get(names=keys))).variables


@tool()
async def get_metrics(call: Call, /) -> Json:
    """Get the session's use of CPU, memory, disk and network."""
    found = await call.do(system.GetMetrics())
    cores = found.cpu_limit or os.cpu_count() or 1
    return {
        "cpu_count": math.ceil(cores),
        "cpu_used_pct": found.cpu_percent / cores,
        "mem_total": found.memory_limit_bytes,
        "mem_used": found.memory_bytes,
        "disk_total": found.disk_limit_bytes,
        "disk_used": found.disk_bytes,
        "rx_rate_kbyte_per_s": found.received_bytes_per_s / 1024,
        "tx_rate_kbyte_per_s": found.sent_bytes_per_s / 1024,
        "rx_used_kbyte": found.received_bytes / 1024,
        "tx_used_kbyte": found.sent_bytes / 1024,
        "timestamp": timestamp(call.engine.now_ms()),
    }


@tool()
async def oss_env_init(
    call: Call,
    /,
    access_key_id: str,
    access_key_secret: str,
    security_token: str | None = None,
    endpoint: str | None = None,
    region: str | None = None,
) -> None:
    """Name the object store, and the account, that uploads and downloads use."""
    if not endpoint:
        raise InvalidRequest("Give the endpoint of a store that speaks S3's protocol.")
    endpoint = endpoint if "://" in endpoint else f"https://{endpoint}"
    values = (access_key_id, access_key_secret, security_token or None, endpoint, region or None)
    variables = dict(zip(_ACCOUNT.values(), values, strict=True))
    _account({name: value for name, value in variables.items() if value})
    await call.do(env.Set(variables=variables))


def _account(variables: dict[str, str]) -> oss.Account:
    if not (given := {key: variables[name] for key, name in _ACCOUNT.items() if name in variables}):
        raise InvalidRequest("Call oss.env_init first.")
    in_host = given.get("endpoint", "").rstrip("/").endswith(".aliyuncs.com")  # It takes no other.
    return oss.Account.model_validate(given | {"virtual_host": in_host})


@tool()
async def oss_upload(call: Call, /, bucket: str, object: str, path: str) -> None:
    """Upload a file to the object store."""
    account = _account(await get_env(call, list(_ACCOUNT.values())))
    await call.do(oss.Upload(path=path, bucket=bucket, key=object, account=account))


@tool()
async def oss_download(call: Call, /, bucket: str, object: str, path: str) -> None:
    """Download an object to a file."""
    account = _account(await get_env(call, list(_ACCOUNT.values())))
    await call.do(oss.Download(path=path, bucket=bucket, key=object, account=account))


@tool()
async def oss_upload_annon(call: Call, /, url: str, path: str) -> None:
    """Upload a file to a signed or public URL."""
    await call.do(oss.Upload.model_validate({"path": path, "url": url}))


@tool()
async def oss_download_annon(call: Call, /, url: str, path: str) -> None:
    """Download a signed or public URL to a file."""
    await call.do(oss.Download.model_validate({"path": path, "url": url}))
