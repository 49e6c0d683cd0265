"""The server only signs. The request is made from inside, so the workspace's policy holds."""

import hashlib
import hmac
import time
from urllib.parse import quote, urlencode, urlsplit

from stayline.protocol.errors import Forbidden
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.operations.oss import Account, Download, Upload
from stayline.workspace import egress
from stayline.workspace.handle import WorkspaceHandle, checked
from stayline.workspace.services import serves

_VALID_S = 900  # Only the start of a request must fall within it.


@serves(Upload)
@serves(Download)
async def transfer(handle: WorkspaceHandle, request: Upload | Download) -> FileInfo:
    headers = {name: value.get_secret_value() for name, value in request.headers.items()}
    if request.url:
        url = request.url.get_secret_value()
    else:
        assert request.account and request.bucket and request.key
        method = "PUT" if isinstance(request, Upload) else "GET"
        address = object_url(request.account, request.bucket, request.key)
        url = signed(method, address, request.account, headers, time.time())
    if not handle.spec.allow_hosts:
        host = urlsplit(url).netloc
        raise Forbidden(f"This workspace has no network. Make it with allow_hosts=['{host}'].")
    arguments = {"path": request.path, "url": url, "headers": headers}
    answer = await handle.ask(
        request.op, {**arguments, "proxy_port": egress.PROXY_PORT}, request.timeout
    )
    return checked(FileInfo, answer)


def object_url(account: Account, bucket: str, key: str) -> str:
    endpoint = account.endpoint or f"https://s3.{account.region}.amazonaws.com"
    scheme, _, rest = endpoint.rstrip("/").partition("://")
    in_host = account.virtual_host
    if in_host is None:
        in_host = not account.endpoint and "." not in bucket  # No certificate covers a dotted one.
    base = f"{quote(bucket)}.{rest}" if in_host else f"{rest}/{quote(bucket)}"
    return f"{scheme}://{base}/{quote(key)}"


def signed(method: str, url: str, account: Account, headers: dict[str, str], now: float) -> str:
    """Signature version 4. A library would mix in the operator's own AWS_* variables."""
    parts, moment = urlsplit(url), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    scope = f"{moment[:8]}/{account.region}/s3/aws4_request"
    covered = sorted({**headers, "host": parts.netloc}.items())
    names = ";".join(name for name, _ in covered)
    fields = {
        "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
        "X-Amz-Credential": f"{account.access_key_id}/{scope}",
        "X-Amz-Date": moment,
        "X-Amz-Expires": str(_VALID_S),
        "X-Amz-SignedHeaders": names,
    }
    if account.session_token:
        fields["X-Amz-Security-Token"] = account.session_token.get_secret_value()
    query = urlencode(sorted(fields.items()), quote_via=quote)
    lines = "".join(f"{name}:{' '.join(value.split())}\n" for name, value in covered)
    request = "\n".join((method, parts.path, query, lines, names, "UNSIGNED-PAYLOAD"))
    claim = f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    signature = f"AWS4{account.secret_access_key.get_secret_value()}".encode()
    for text in (*scope.split("/"), claim):
        signature = hmac.digest(signature, text.encode(), "sha256")
    return f"{url}?{query}&X-Amz-Signature={signature.hex()}"
