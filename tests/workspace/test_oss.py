"""Transfers between a workspace and a real S3 server, through the workspace's proxy."""

import calendar
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stayline import (
    FileDenied,
    FileMissing,
    Forbidden,
    InvalidRequest,
    Stayline,
    Workspace,
    WorkspaceError,
)
from stayline.protocol.operations.oss import Account
from stayline.workspace.services.oss import object_url, signed
from tests.programs import need
from tests.seaweed import BUCKET, KEYS, seaweed
from tests.servers import KEY, SCRIPTED, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = f'{SCRIPTED}\n[workspace]\nallow_hosts = ["{seaweed().host}"]'
    with Server(tmp_path_factory.mktemp("server"), config) as server:
        yield server


@pytest.fixture(scope="module")
def online(server):
    workspace = Workspace(allow_hosts=[seaweed().host])
    with Stayline(server.url, KEY) as client, client.create_session(workspace=workspace) as box:
        box.oss.configure(endpoint=seaweed().endpoint, **KEYS)
        yield box


@pytest.mark.parametrize("size", [0, 9 * 2**20])
def test_to_a_bucket_and_back(online, size):
    online.command.run(f"head -c {size} /dev/urandom > out")
    place = {"bucket": BUCKET, "key": f"oss/é +&?#%~{size}"}
    assert online.oss.upload("out", **place, headers={"Content-Type": "image/png"}).size == size
    assert online.oss.download("new/back", **place).path == "/workspace/new/back"
    assert online.command.run("cmp out new/back").exit_code == 0


async def test_signed_urls_and_keys_for_one_call(client):
    weed = seaweed()
    async with client.create_async_session(workspace={"allow_hosts": [weed.host]}) as box:
        await box.fs.write("a", "signed")
        await box.oss.upload("a", url=weed.signed("PUT", f"{BUCKET}/signed"))
        await box.oss.download("b", url=weed.signed("GET", f"{BUCKET}/signed"))
        await box.oss.download("c", bucket=BUCKET, key="signed", endpoint=weed.endpoint, **KEYS)
        assert (await box.command.run("cat b c")).stdout == "signedsigned"


def test_a_refusal_says_why_and_leaves_the_file_and_no_secret(online, server):
    online.fs.write("kept", "old" * 2**20)
    with pytest.raises(FileMissing, match="NoSuchKey"):
        online.oss.download("kept", bucket=BUCKET, key="absent")
    with pytest.raises(FileDenied, match="SignatureDoesNotMatch"):
        online.oss.upload("kept", bucket=BUCKET, key="k", secret_access_key="wrong-secret")
    with pytest.raises(WorkspaceError) as refused:
        online.oss.download("kept", bucket=BUCKET, key="k", session_token="wrong-token")
    assert online.fs.read("kept") == "old" * 2**20
    traces = f"{refused.value} {server.log} {online.env.get()}".encode()
    traces += b"".join(path.read_bytes() for path in server.data.glob("stayline.db*"))
    for secret in (*KEYS.values(), "wrong-secret", "wrong-token"):
        assert secret.encode() not in traces


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bucket": BUCKET}, "give a url, or else"),
        ({"url": "ftp://127.0.0.1/a"}, "http or https"),
        ({"url": "http://127.0.0.1/a", "key": "k"}, "enough by itself"),
        ({"bucket": BUCKET, "key": "k", "endpoint": "127.0.0.1"}, "whole URL"),
        ({"bucket": BUCKET, "key": "k", "headers": {"Host": "x"}}, "cannot be set"),
        ({"buckett": BUCKET}, "Did you mean 'bucket'"),
    ],
)
def test_mistakes_are_named(online, options, words):
    with pytest.raises(InvalidRequest, match=words):
        online.oss.download("a", **options)


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", "/file")
        self.send_header("Content-Length", "99" if self.path == "/short" else "4")
        self.end_headers()
        self.wfile.write(b"body")

    def do_PUT(self):
        """As an HTTP/1.0 server, it never says to continue."""
        self.server.seen.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def site(tmp_path):
    command = f"{need('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
        tmp_path / "cert", tmp_path / "key"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        site.socket, site.seen = tls.wrap_socket(site.socket, server_side=True), []
        site.host = f"127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


def test_an_ordinary_https_site(client, site, tmp_path):
    with client.create_session(workspace={"allow_hosts": [site.host]}) as box:
        with pytest.raises(WorkspaceError, match="certificate verify failed"):
            box.oss.download("a", url=f"https://{site.host}/file")
        box.env.set({"SSL_CERT_FILE": box.fs.upload(tmp_path / "cert", "ca.pem").path})
        box.oss.download("a", url=f"https://{site.host}/moved")
        with pytest.raises(WorkspaceError, match="after 4 of 99 bytes"):
            box.oss.download("a", url=f"https://{site.host}/short")
        assert box.fs.read("a") == "body" and site.seen == ["/moved", "/file", "/short"]
        box.oss.upload(box.fs.write("b", bytes(100_000)).path, url=f"https://{site.host}/b")
        assert site.seen[-1] == 100_000


def test_the_workspace_s_network_policy_holds(online, box, site):
    for scheme in ("http", "https"):
        with pytest.raises(FileDenied, match="allow_hosts"):
            online.oss.download("a", url=f"{scheme}://{site.host}/file")
    with pytest.raises(Forbidden, match="no network"):
        box.oss.download("a", url=f"https://{site.host}/file")
    assert site.seen == []


def test_the_signature_matches_amazon_s_published_example(monkeypatch):
    monkeypatch.setattr("stayline.workspace.services.oss._VALID_S", 86_400)
    account = Account(
        access_key_id="AKIAIOSFODNN7EXAMPLE",
        secret_access_key="wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
    )
    address = object_url(account, "examplebucket", "test.txt")
    assert address == "https://examplebucket.s3.us-east-1.amazonaws.com/test.txt"
    then = calendar.timegm((2013, 5, 24, 0, 0, 0))
    url = signed("GET", address.replace(".us-east-1", ""), account, {}, then)
    assert url.endswith("aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404")
