"""The image's real git, against bare repositories in the workspace: by path, and over HTTP."""

import itertools
import subprocess
import sys
from functools import partial

import pytest

from stayline import (
    FileDenied,
    FileExists,
    Forbidden,
    GitAuthFailed,
    GitConflict,
    GitError,
    InvalidRequest,
    MissingProgram,
    NotARepository,
    Stayline,
    TimedOut,
)
from tests.programs import need
from tests.servers import KEY, clean_environment

SECRET = "s3cr'et $(token)/@"
NUMBERS = itertools.count()
# git's own HTTP backend, behind a login. It serves the folder that it runs in.
HOST = """
import base64, os, ssl, subprocess, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        if path.startswith("/stuck"):
            threading.Event().wait(60)
        elif path.startswith("/moved"):
            there = f"http://localhost:{self.server.server_port}{self.path[6:]}"
            self.wfile.write(f"HTTP/1.0 302 Found\\r\\nLocation: {there}\\r\\n\\r\\n".encode())
        elif path.startswith("/renamed"):
            there = f"https://{self.headers['Host']}{self.path[8:]}"
            self.wfile.write(f"HTTP/1.0 301 Moved\\r\\nLocation: {there}\\r\\n\\r\\n".encode())
        elif login.partition(":")[2] != os.environ["WANTED"]:
            self.wfile.write(b"HTTP/1.0 401 No\\r\\nWWW-Authenticate: Basic\\r\\n\\r\\n")
        else:
            subprocess.run(os.environ.get("MEANWHILE", ":"), shell=True)
            env = dict(os.environ, GIT_PROJECT_ROOT=os.getcwd(), GIT_HTTP_EXPORT_ALL="1",
                PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=self.command, REMOTE_USER="u",
                CONTENT_TYPE=self.headers.get("Content-Type", ""))
            env["HTTP_CONTENT_ENCODING"] = self.headers.get("Content-Encoding", "")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
                body += self.rfile.read(size + 2)[:-2]
            answer = subprocess.check_output(["git", "http-backend"], input=body, env=env)
            self.wfile.write(b"HTTP/1.0 200 OK\\r\\n" + answer)

    do_POST = do_GET

server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if os.path.exists("cert"):
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert", "key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def box(server):
    need("git")
    with Stayline(server.url, KEY) as client, client.create_session(workspace=True) as box:
        box.git.configure_user("Ada Lovelace", "ada@example.com")
        yield box


@pytest.fixture(scope="module")
def host(box):
    box.fs.write("/tmp/host.py", HOST)
    env = {"WANTED": SECRET, "MEANWHILE": "cat /proc/[0-9]*/cmdline >> /tmp/argv"}
    started = box.command.start("python /tmp/host.py", env=env)
    return f"127.0.0.1:{int(next(iter(started)).text)}"


@pytest.fixture
def git(box):
    return box.git


@pytest.fixture
def commit(box):
    def commit(repo, content, name="a.txt"):
        box.fs.write(f"{repo}/{name}", content)
        return box.git.commit(repo, f"Write {content}", all=True)

    return commit


@pytest.fixture
def repo(git, commit):
    """It has one commit, which is pushed to the bare repository of its name and `.git`."""
    name = f"repo{next(NUMBERS)}"
    git.init(name)
    commit(name, "one\n")
    git.add_remote(name, "origin", git.init(f"{name}.git", bare=True).path)
    git.push(name)
    return name


def test_from_init_to_log(box, git):
    made = git.init("new folder", branch="trunk")
    assert (made.path, made.branch, made.commit) == ("/workspace/new folder", "trunk", None)
    assert git.log(made.path).commits == [] and git.status(made.path).is_clean
    names = ["--force", "a b\n'c\" $(touch ran).txt", "é.txt"]
    for name in names:
        box.fs.write(f"{made.path}/{name}", name)
    git.add(made.path, names[:2])
    status = git.status(made.path)
    assert [(c.path, c.staged) for c in status.changes] == [(n, "added") for n in names[:2]]
    assert status.untracked == ["é.txt"]

    message = "--amend `touch ran`\n\n# A body."
    first = git.commit(made.path, message, author_name="Bo", author_email="bo@example.com")
    second = git.commit(made.path, "Second", all=True)
    newer, older = git.log(made.path).commits
    assert (older.hash, older.message, older.author_name) == (first.hash, message, "Bo")
    assert (newer.hash, newer.parents) == (second.hash, [first.hash])
    assert newer.author_email == "ada@example.com" and newer.authored_at_ms > 10**12
    assert git.log(made.path, limit=1).truncated
    assert git.log(made.path, files="--force").commits == [older]
    assert not box.fs.exists(f"{made.path}/ran")
    with pytest.raises(GitError, match="nothing to commit"):
        git.commit(made.path, "Nothing")


def test_a_path_may_start_at_home(git):
    assert git.init("~/repo").path == "/home/user/repo" and git.status("~/repo").is_clean


def test_diff_restore_and_reset(box, git, repo, commit):
    box.fs.write(f"{repo}/a.txt", "two\n")
    assert "-one\n+two" in git.diff(repo).patch and not git.diff(repo, staged=True).patch
    git.add(repo)
    assert "+two" in git.diff(repo, staged=True).patch
    git.restore(repo, "a.txt", staged=True)
    assert git.status(repo).changes[0].unstaged == "modified"
    git.restore(repo, "a.txt")
    assert box.fs.read(f"{repo}/a.txt") == "one\n"

    box.fs.move(f"{repo}/a.txt", f"{repo}/b c.txt")
    git.add(repo)
    (moved,) = git.status(repo).changes
    assert (moved.path, moved.staged, moved.renamed_from) == ("b c.txt", "renamed", "a.txt")
    git.reset(repo, files="b c.txt")
    assert git.status(repo).untracked == ["b c.txt"]

    made = commit(repo, "three\n")
    assert "+three" in git.diff(repo, "HEAD~1..HEAD", files="a.txt").patch
    assert git.reset(repo, "HEAD~1", mode="hard").commit == made.parents[0]
    assert git.status(repo).is_clean


def test_branches(git, repo, commit):
    assert git.checkout(repo, "topic/x", create=True).branch == "topic/x"
    made = commit(repo, "two\n")
    git.create_branch(repo, "old", start="HEAD~1")
    found = git.branches(repo)
    assert (found.current, found.local) == ("topic/x", ["main", "old", "topic/x"])
    assert found.remote == ["origin/main"]
    assert git.checkout(repo, made.parents[0]).branch is None
    git.checkout(repo, "main")
    with pytest.raises(GitError, match="not fully merged"):
        git.delete_branch(repo, "topic/x")
    git.delete_branch(repo, "topic/x", force=True)
    assert git.branches(repo).local == ["main", "old"]
    with pytest.raises(GitError, match=r"a\.txt"):
        git.checkout(repo, "a.txt")


def test_push_pull_and_conflict(box, git, repo, commit):
    other = git.clone(f"{repo}.git", f"{repo}-other").path
    pushed = commit(other, "two\n")
    assert (git.status(other).upstream, git.status(other).ahead) == ("origin/main", 1)
    git.push(other)
    assert git.pull(repo).commit == pushed.hash
    shallow = git.clone(f"{repo}.git", f"{repo}-shallow", branch="main", depth=1)
    assert len(git.log(shallow.path).commits) == 1

    commit(other, "theirs\n")
    git.push(other)
    ours = commit(repo, "ours\n")
    with pytest.raises(GitConflict, match="rejected"):
        git.push(repo)
    with pytest.raises(GitConflict, match=r"Merge conflict in a\.txt"):
        git.pull(repo)
    assert (git.status(repo).conflicts, git.status(repo).behind) == (["a.txt"], 1)
    git.reset(repo, mode="hard")
    git.push(repo, force=True)
    assert git.log(f"{repo}.git").commits[0].hash == ours.hash


def test_remotes_and_config(git, repo):
    git.add_remote(repo, "backup", "/tmp/one")
    with pytest.raises(GitError, match="already exists"):
        git.add_remote(repo, "backup", "/tmp/two")
    git.add_remote(repo, "backup", "/tmp/t wo", overwrite=True)
    git.remove_remote(repo, "origin")
    assert git.remotes(repo) == {"backup": "/tmp/t wo"}

    git.set_config(repo, "my.key", "--unset $HOME")
    assert git.get_config(repo, "my.key") == "--unset $HOME"
    git.set_config(repo, "my.key", None)
    assert git.get_config(repo, "my.key") is None
    git.configure_user("Bo", "bo@example.com", path=repo)
    assert git.get_config(repo, "user.name") == "Bo"
    assert git.get_config(repo, "user.name", scope="global") == "Ada Lovelace"


def test_a_login_is_used_and_left_nowhere(box, git, repo, commit, host):
    git.set_config(".", "credential.helper", "store", scope="global")
    url = f"http://{host}/{repo}.git"
    with pytest.raises(GitAuthFailed, match="Pass a token"):
        git.clone(url, "refused")
    with pytest.raises(GitAuthFailed) as refused:
        git.clone(f"http://ada:wrong-s3cr@{host}/{repo}.git", "refused")
    assert "s3cr" not in str(refused.value) and refused.value.request_id
    with pytest.raises(GitAuthFailed, match=r"could not read Username.*localhost"):
        git.clone(f"http://{host}/moved/{repo}.git", "refused", token=SECRET)

    in_url = git.clone(f"http://ada:s3cr'et%20$(token)%2F%40@{host}/{repo}.git", f"{repo}-a").path
    by_token = git.clone(url, f"{repo}-b", token=SECRET).path
    made = commit(in_url, "two\n")
    with pytest.raises(GitAuthFailed):
        git.push(in_url)
    git.push(in_url, username="ada", password=SECRET)
    assert git.pull(by_token, token=SECRET).commit == made.hash
    assert git.remotes(in_url) == {"origin": url}
    assert b"git-remote-http" in box.fs.read_bytes("/tmp/argv")
    assert box.command.run("grep -rl s3cr /workspace /home/user /tmp").stdout == ""


@pytest.fixture
def outside(tmp_path):
    """An HTTPS host on this machine, with the empty repositories `app.git` and `other.git`."""
    (folder := tmp_path / "host").mkdir()
    make = f"{need('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    make += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    make += " && git init --bare -b main app.git && git init --bare other.git"
    subprocess.run(make, shell=True, cwd=folder, check=True, capture_output=True)
    env = clean_environment(WANTED=SECRET)
    with subprocess.Popen([sys.executable, "-c", HOST], cwd=folder, env=env, stdout=-1) as host:
        try:
            yield f"127.0.0.1:{int(host.stdout.readline())}"
        finally:
            host.kill()


@pytest.fixture
def online(client, outside, tmp_path):
    with client.create_session(workspace={"allow_hosts": [outside]}) as box:
        ca = box.fs.upload(tmp_path / "host/cert", "~/ca.pem").path
        box.env.set({"SSL_CERT_FILE": ca, "GIT_SSL_CAINFO": ca})
        box.git.configure_user("Ada", "ada@example.com")
        yield box


HOOK = """#!/bin/sh
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline > /tmp/seen
printf 'url=%s\\n' "$2" | git credential fill >> /tmp/seen
for repository in app other; do
    git ls-remote "${2%/*}/$repository.git" && echo "read $repository" >> /tmp/seen
done
exit 0
"""


def test_no_process_of_the_workspace_can_read_a_login(online, outside):
    git, url = online.git, f"https://{outside}/app.git"
    git.clone(url, token=SECRET)
    online.fs.upload(HOOK.encode(), "app/.git/hooks/pre-push", mode=0o755)
    online.command.run("head -c 3M /dev/urandom > app/large")
    made = git.commit("app", "Add a file that is sent in chunks", all=True)
    git.push("app", token=SECRET)
    seen = online.fs.read_bytes("/tmp/seen")
    assert b"git-remote-http" in seen and b"s3cr" not in seen and b"read other" not in seen
    with pytest.raises(FileDenied):
        online.fs.read("/proc/self/mem")

    assert git.clone(f"https://{outside}/renamed/app.git", "b", token=SECRET).commit == made.hash
    assert git.remotes("app") == {"origin": url}
    online.env.set({"SSL_CERT_FILE": None, "GIT_SSL_CAINFO": None})
    with pytest.raises(GitError, match="certificate verif"):
        git.pull("app", token=SECRET)
    with pytest.raises(GitError, match="allow_hosts"):
        git.clone("https://127.0.0.1:1/app.git", "c", token=SECRET)


def test_a_login_goes_to_no_remote_that_the_workspace_chose(online, outside):
    own = "http://localhost:8000/app.git"
    online.command.run(f"git init app && git -C app remote add origin {own}")
    online.call_mcp_tool("git_clone", {"url": own, "path": "b", "token": "any"})
    with pytest.raises(Forbidden, match="localhost:8000"):
        online.git.pull("app", token=SECRET)
    online.command.run(f"git -C app remote set-url origin https://{outside}/app.git")
    online.git.commit("app", "First", allow_empty=True)
    online.git.push("app", token=SECRET)


def test_a_name_is_never_a_pattern_or_a_revision(box, git, repo, commit):
    names = ["*.txt", "[ab].txt", ":!x", ":(glob)**"]
    for name in (*names, "b.txt"):
        box.fs.write(f"{repo}/{name}", "old")
    git.add(repo, names)
    assert git.status(repo).untracked == ["b.txt"]
    git.commit(repo, "Odd names")
    commit(repo, "two\n")
    assert [each.message for each in git.log(repo, files="*.txt").commits] == ["Odd names"]

    box.fs.write(f"{repo}/b.txt", "precious")
    assert not git.diff(repo, files=names).patch
    git.restore(repo, names)
    git.add(repo, f"/workspace/{repo}/b.txt")
    git.reset(repo, files=names)
    assert [(each.path, each.staged) for each in git.status(repo).changes] == [
        ("b.txt", "modified")
    ]

    git.checkout(repo, "topic", create=True)
    git.checkout(repo, "main")
    for name in ("@{-1}", "topic~1", "^topic"):
        for call in (git.delete_branch, git.create_branch, partial(git.checkout, create=True)):
            with pytest.raises(InvalidRequest, match="plain name"):
                call(repo, name)
    assert git.branches(repo).local == ["main", "topic"]


def test_a_clone_that_times_out_leaves_nothing(box, git, host):
    with pytest.raises(TimedOut, match="git clone"):
        git.clone(f"http://{host}/stuck.git/", timeout=0.3)
    assert not box.fs.exists("stuck")


def test_bad_input(box, git, repo):
    for refused in [
        lambda: git.clone("--upload-pack=touch ran"),
        lambda: git.log(repo, "--output=ran"),
        lambda: git.checkout(repo, "--orphan"),
        lambda: git.push(repo, branch=":main"),
        lambda: git.push(repo, token="two\nlines"),
        lambda: git.push(repo, token="not-for-a-path"),
        lambda: git.restore(repo, []),
        lambda: git.add_remote(repo, "x", "https://ada:secret@git.test/x.git"),
    ]:
        with pytest.raises(InvalidRequest):
            refused()
    for missing in [
        lambda: git.status("/tmp"),
        lambda: git.diff("/tmp"),
        lambda: git.log("absent"),
        lambda: git.clone("absent.git"),
    ]:
        with pytest.raises(NotARepository):
            missing()
    with pytest.raises(FileExists):
        git.clone(f"{repo}.git")


def test_as_tools(box, repo):
    def text(tool, **arguments):
        return box.call_mcp_tool(tool, {"path": repo, **arguments}).text

    box.fs.write(f"{repo}/b.txt", "new\n")
    assert text("git_status").endswith("untracked: b.txt")
    assert text("git_commit", message="Add b", all=True).endswith("Add b (Ada Lovelace)")
    assert "+new" in text("git_diff", ref="HEAD~1") and len(text("git_log").splitlines()) == 2
    assert box.call_mcp_tool("git_status", {"path": "/tmp"}).is_error


async def test_what_is_missing_is_named(client):
    async with client.create_async_session(workspace=True) as box:
        await box.git.init()
        with pytest.raises(GitError, match="configure_user"):
            await box.git.commit(".", "Who am I?", allow_empty=True)
        await box.env.set({"PATH": "/nowhere"})
        with pytest.raises(MissingProgram, match="`git`"):
            await box.git.status()
