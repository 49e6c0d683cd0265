"""What a user of AgentBay's client does with files. These run in its environment: see player.py."""

import io
import uuid
import zipfile
from contextlib import contextmanager
from pathlib import Path

import agentbay as ab
import httpx
from scenarios import create, ok, refused, sh, shared, until


def new_context(bay, **files):
    context = ok(bay.context.create(uuid.uuid4().hex)).context
    for path, content in files.items():
        put(bay, context, path, content)
    return context


def put(bay, context, path, content):
    url = ok(bay.context.get_file_upload_url(context.id, path)).url
    assert httpx.put(url, content=content).status_code == 200


def get(bay, context, path):
    url = ok(bay.context.get_file_download_url(context.id, path)).url
    return httpx.get(url).raise_for_status().text


def listed(bay, context, folder):
    return [entry.file_path for entry in ok(bay.context.list_files(context.id, folder)).entries]


@contextmanager
def mounted(bay, context, path="/tmp/box", sync_context=False, **policies):
    policy = ab.SyncPolicy(**policies) if policies else None
    session = create(bay, context_syncs=[ab.ContextSync.new(context.id, path, policy)])
    yield session
    ok(session.delete(sync_context=sync_context))


def found_in(session, folder="/tmp/box"):
    return sorted(sh(session, f"find {folder} -type f -printf '%P\\n'").split())


def zipped(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def full_paths(bay):
    context = new_context(bay, **{"/tmp/box/in.txt": "given", "/tmp/other/not.txt": "no"})
    with mounted(bay, context) as session:
        assert found_in(session) == ["in.txt"]
        sh(session, "cd /tmp/box; mkdir sub; cp in.txt sub/out.txt")
    assert listed(bay, context, "/tmp/box/") == ["/tmp/box/in.txt", "/tmp/box/sub"]
    assert get(bay, context, "/tmp/box/sub/out.txt") == "given"
    assert get(bay, context, "/tmp/other/not.txt") == "no"


def released(bay):
    written, uploaded, mixed, native = (
        ok(bay.context.get(name)).context for name in ("written", "uploaded", "mixed", "native")
    )
    assert get(bay, written, "/sub/out.txt") == "made"
    with mounted(bay, written, "/tmp/anywhere") as session:
        assert found_in(session, "/tmp/anywhere") == ["in.txt", "sub/out.txt"]
    put(bay, uploaded, "/tmp/box/kept.zip", zipped(a="a"))
    with mounted(bay, uploaded, upload_policy=ab.UploadPolicy()) as session:
        assert found_in(session) == ["in.txt", "kept.zip"]
    with mounted(bay, mixed) as session:
        assert found_in(session) == ["out.txt", "tmp/box/in.txt"]
    assert [get(bay, mixed, f"/tmp/box/{name}.txt") for name in ("in", "out")] == ["given", "made"]
    put(bay, native, "/kept.zip", zipped(a="a"))
    with mounted(bay, native, upload_policy=ab.UploadPolicy()) as session:
        put(bay, native, "/tmp/box/late.txt", "late")
        ok(session.context.sync(mode="download"))
        assert found_in(session) == ["kept.zip", "late.txt", "notes/a.md"]
        sh(session, "printf new > /tmp/box/new.txt")
    assert "/tmp/box/new.txt" in listed(bay, native, "/tmp/box")
    assert get(bay, native, "/tmp/box/new.txt") == get(bay, native, "/new.txt") == "new"
    ok(bay.context.delete_file(native.id, "/tmp/box/late.txt"))


def listing(bay):
    context = new_context(bay, **{"/p/a.txt": "a", "/p/sub/b.txt": "b"})
    entries = ok(bay.context.list_files(context.id, "/p")).entries
    assert [entry.file_type for entry in entries] == ["FILE", "FOLDER"]
    refused(bay.context.get_file_download_url(context.id, "/p/none.txt"), "none.txt")
    names = [f"{letter}-{uuid.uuid4().hex}" for letter in "mza"]
    for name in names:
        ok(bay.context.create(name))
    assert [each.name for each in ok(bay.context.list()).contexts][:3] == names[::-1]


def folders(bay):
    context = new_context(bay)
    with mounted(bay, context, "/home/wuying") as session:
        assert sh(session, "echo kept > ~/a.txt; echo $HOME") == "/home/wuying\n"
        for folder in ("/var/tmp", "/mnt/x", "/data", "/home/user"):
            ok(session.fs.write_file(f"{folder}/b.txt", "b"))
        refused(session.fs.write_file("/usr/b.txt", "b"), "Write in")
        ok(session.beta_pause())
        ok(session.beta_resume())
        assert sh(session, "cat /home/wuying/a.txt /data/b.txt") == "kept\nb"
    assert listed(bay, context, "/home/wuying") == ["/home/wuying/a.txt", "/home/wuying/b.txt"]
    with mounted(bay, context, "/any/where") as session:
        sh(session, "touch /any/where/c")
    assert listed(bay, context, "/any/where") == ["/any/where/c"]
    syncs = [ab.ContextSync.new(context.id, "/usr/lib")]
    refused(bay.create(ab.CreateSessionParams(context_syncs=syncs)), "read-only")


def transfers(bay):
    fs = shared(bay).fs
    folder = fs.get_file_transfer_context_path()
    assert folder == "/tmp/file-transfer"
    ok(fs.list_directory(folder))
    Path("up").write_text("sent")
    ok(fs.upload_file("up", f"{folder}/up.txt"))
    assert fs.search_files(folder, "").matches == [f"{folder}/up.txt"]
    as_typescript_asks = {"path": folder, "pattern": "", "excludePatterns": ["up.txt"]}
    assert (
        ok(shared(bay).call_mcp_tool("search_files", as_typescript_asks)).data == "No matches found"
    )


def binding(bay):
    context, other = new_context(bay, **{"/tmp/late/in.txt": "given"}), new_context(bay)
    session = create(bay)
    ok(session.context.bind(ab.ContextSync.new(context.id, "/tmp/late")))
    sh(session, "cp /tmp/late/in.txt /tmp/late/out.txt")
    (bound,) = session.context.list_bindings().bindings
    assert (bound.context_id, bound.path) == (context.id, "/tmp/late")
    its_own = ok(bay.context.list(ab.ContextListParams(session_id=session.session_id))).contexts
    assert [each.id for each in its_own] == [context.id]
    refused(session.context.bind(ab.ContextSync.new(other.id, "/tmp/late")), "PathAlreadyBound")
    refused(session.context.bind(ab.ContextSync.new(other.id, "/srv/x")), "read-only")
    refused(session.context.bind(ab.ContextSync.new("ctx_none", "/tmp/a")), "ctx_none")
    ok(session.delete())
    assert get(bay, context, "/tmp/late/out.txt") == "given"


def manual_syncs(bay):
    context = new_context(bay, **{"/tmp/box/in.txt": "given"})
    no_upload = {"upload_policy": ab.UploadPolicy(auto_upload=False)}
    no_download = {"download_policy": ab.DownloadPolicy(auto_download=False)}
    with mounted(bay, context, **no_upload, **no_download) as session:
        assert found_in(session) == []
        sh(session, "touch /tmp/box/asked")
        ok(session.context.sync())
        ok(session.context.sync(mode="download"))
        assert found_in(session) == ["asked", "in.txt"]
        sh(session, "touch /tmp/box/unasked")
    with mounted(bay, context, sync_context=True, **no_upload) as session:
        sh(session, "touch /tmp/box/named")
        refused(session.context.sync(), "context_id")
        ok(session.context.sync(context.id, "/tmp/box"))
        sh(session, "touch /tmp/box/unasked")
    with mounted(bay, context, delete_policy=ab.DeletePolicy(sync_local_file=False)) as session:
        sh(session, "rm /tmp/box/*")
    assert listed(bay, context, "/tmp/box") == [
        f"/tmp/box/{n}" for n in ("asked", "in.txt", "named")
    ]


def mapping(bay):
    for was in ("/tmp/old", "c:\\Users\\Ann"):
        context = new_context(bay, **{f"{was}/a.txt": "given"})
        with mounted(bay, context, mapping_policy=ab.MappingPolicy(was)) as session:
            sh(session, "cp /tmp/box/a.txt /tmp/box/b.txt")
        assert get(bay, context, f"{was}/b.txt") == "given"


def extracting(bay):
    context = new_context(bay, **{"/tmp/box/site.zip": zipped(index="hello")})
    for policy, files in [
        (ab.ExtractPolicy(), ["site/index"]),
        (
            ab.ExtractPolicy(delete_src_file=False, extract_current_folder=True),
            ["index", "site.zip"],
        ),
        (ab.ExtractPolicy(extract=False), ["site.zip"]),
    ]:
        with mounted(bay, context, extract_policy=policy) as session:
            assert found_in(session) == files
        assert listed(bay, context, "/tmp/box") == ["/tmp/box/site.zip"]


def archive_mode(bay):
    context, policy = new_context(bay), ab.UploadPolicy(upload_mode=ab.UploadMode.ARCHIVE)
    with mounted(bay, context, upload_policy=policy) as session:
        counted = sh(session, "seq 1000 | tee /tmp/box/log")
    with mounted(bay, context, upload_policy=policy) as session:
        assert sh(session, "cat /tmp/box/log") == counted == get(bay, context, "/tmp/box/log")


def recycling(bay):
    context = new_context(bay)
    policy = ab.RecyclePolicy(ab.Lifecycle.LIFECYCLE_3DAYS, ["/tmp/box/cache"])
    with mounted(bay, context, recycle_policy=policy) as session:
        sh(session, "cd /tmp/box; mkdir cache; touch cache/a kept")
    return context.id


def new_file_events(bay):
    session, seen = shared(bay), []
    sh(session, "mkdir /tmp/events")
    watcher = session.fs.watch_directory("/tmp/events", seen.extend)
    watcher.start()
    assert watcher.ready_event.wait(30)
    ok(session.fs.write_file("/tmp/events/a", "one"))
    until(lambda: seen)
    ok(session.fs.delete_file("/tmp/events/a"))
    until(lambda: seen[-1].event_type == "delete")
    watcher.stop_event.set()
    assert [event.event_type for event in seen] == ["create", "modify", "delete"]
