"""Whatever a parser of ours is given, it gives a result or one of our own errors."""

import asyncio
import base64
import html
import io
import json
import re
import socket
import zlib
from contextlib import suppress
from unittest import mock
from urllib.parse import urlencode

import httpx2
import numpy as np
import pytest
import soundfile
from agora_agent.agentkit.token import generate_convo_ai_token
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import SecretStr

from stayline.audio.files import decode_audio
from stayline.config import file as config_file
from stayline.config.settings import AgoraProject
from stayline.core.journal.masking import masked_json
from stayline.engine.auth.tokens import Credentials
from stayline.engine.ops.captions import Cues
from stayline.net.urls import address
from stayline.protocol import events
from stayline.protocol.errors import GitError, InvalidRequest, StaylineError, Unauthorized
from stayline.protocol.operations.command import CommandResult
from stayline.protocol.operations.mobile import ListElements
from stayline.protocol.principal import Principal
from stayline.providers._shared.http import Answer
from stayline.server.dialects.agora import auth
from stayline.server.http.message_limits import parse_form
from stayline.text import template
from stayline.tools.templates import Unfillable, Values
from stayline.workspace.client import Exchange
from stayline.workspace.daemon import wire
from stayline.workspace.git import parsing
from stayline.workspace.links import tokens
from stayline.workspace.replay.entries import Batch
from stayline.workspace.services import mobile
from tests.unit.garbage import altered, damaged, messages, values, words

MASTER, APP = b"m" * 32, "a" * 32
CALLER = Principal("caller", "acme", "ses_1", 10)
TOKEN = Credentials(MASTER, None).mint(CALLER)
GRANT = tokens.Grant("ses_" + "0" * 20, b"run1", 8000, 10)
LINK = tokens.seal(MASTER, GRANT)
with mock.patch("time.time", return_value=1_000):
    AGORA_TOKEN = zlib.decompress(base64.b64decode(generate_convo_ai_token(APP, APP, "c", 1)[3:]))
CONFIG = b"""
public_url = "https://example.com:8443"
allowed_origins = ["http://[::1]:3000"]
[workspace.links]
ports = ["3000-3999", 80]
url = "https://*.links.example.net"
[[webhooks]]
url = "https://example.com/hook"
secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZg=="
[agents.default]
think = { provider = "openai", base_url = "http://127.0.0.1:1/v1" }  # A comment.
"""


def texts(*samples):
    return damaged(*(sample.encode() for sample in samples)).map(lambda b: b.decode("latin-1"))


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | words, max_size=8).map("".join)


def recorded(kind):
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(32.0)) / 2, 16_000, format=kind)
    return file.getvalue()


@given(texts(TOKEN))
@example("\ud800")
def test_no_altered_token_is_taken(token):
    with suppress(Unauthorized):
        assert Credentials(MASTER, "key").authenticate(token, 0) == CALLER and token == TOKEN


@given(texts(LINK))
def test_no_altered_link_is_taken(token):
    assert tokens.unseal(MASTER, token) == (GRANT if token == LINK else None)


@given(damaged(AGORA_TOKEN), texts("agora token=007eJw=", "Basic YTpi"))
def test_no_altered_agora_token_is_taken(content, header):
    projects = [AgoraProject(app_id=APP, app_certificate=APP, customer_id="c", customer_secret="s")]
    with suppress(Unauthorized):
        token = base64.b64encode(zlib.compress(content)).decode()
        auth.authenticate(projects, APP, f"agora token=007{token}", 0)
        assert content[2:] == AGORA_TOKEN[2:]  # The signature's length is not itself signed.
    with pytest.raises(Unauthorized):
        auth.authenticate(projects, APP, header, 0)


@given(damaged(CONFIG, CONFIG.decode().encode("utf-16")))
@example(b"a = " + b"[" * 5_000)
@example(b"a = " + b"9" * 5_000)
def test_config_files(tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "damaged.toml").write_bytes(data)
    try:
        config_file.load(path)
    except InvalidRequest as error:
        assert path.name in str(error)


@given(made_of("http://", "wss://", "[", "]", "::1", ":", "99999", "@", "xn--", ".", "%", "é"))
def test_addresses(url):
    with suppress(InvalidRequest):
        assert address(url)[0]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@given(damaged(*map(recorded, ["WAV", "FLAC", "AIFF"])))
def test_audio_files(data):
    with suppress(InvalidRequest):
        assert decode_audio(data, "a file").sample_rate > 0


@given(
    made_of("data:", "data: a", "event: b", "error:", ":", "\n", "\r\n", "\n\n"), st.integers(1, 9)
)
def test_server_sent_events_are_the_same_however_they_are_cut(text, size):
    async def read(size):
        async def chunks():
            for at in range(0, len(data), size):
                yield data[at : at + size]

        return [
            each async for each in Answer(None, httpx2.Response(200, content=chunks())).events()
        ]

    data = text.encode()
    assert asyncio.run(read(size)) == asyncio.run(read(len(data) + 1))


ANSWERS = [{"result": {"size": 2}}, {"error": {"code": "file_missing", "message": "Gone."}}]
FRAMES = wire.json_frame(ANSWERS[0]) + wire.frame(wire.DATA, b"ab") + wire.frame(wire.DATA, b"")


@given(damaged(FRAMES) | messages(*ANSWERS).map(lambda data: wire.frame(wire.JSON, data)))
def test_what_a_workspace_answers(data):
    async def read():
        (reader := asyncio.StreamReader()).feed_data(data)
        reader.feed_eof()
        assert isinstance(await (exchange := Exchange(reader, None)).result(), dict)
        assert all([chunk async for chunk in exchange.stream()])

    with suppress(StaylineError):
        asyncio.run(read())


@given(values, st.lists(st.binary(min_size=1), max_size=3))
def test_the_daemon_reads_what_was_framed(arguments, chunks):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        frames = (wire.frame(wire.DATA, chunk) for chunk in [*chunks, b""])
        ours.sendall(wire.json_frame({"args": arguments}) + b"".join(frames))
        peer = wire.Peer(theirs)
        assert (peer.request(), list(peer.chunks())) == ({"args": arguments}, chunks)


STATUS = "# branch.oid a\0# branch.ab +1 -2\0" + "2 R. N 1 1 1 a b R9 new\0old\0u UU c\0? d\0"


@given(texts(STATUS, "a\0b c\0Ann\0a@b\0001700000000\0Subject\n\0"), st.booleans())
def test_gits_output(stdout, truncated):
    result = CommandResult.model_construct(stdout=stdout, truncated=truncated)
    for parse in (parsing.status, parsing.commits):
        with suppress(GitError):
            parse(result)


@given(damaged(b'<hierarchy><node text="&amp;" bounds="[0,0][9,-9]"></node></hierarchy>'))
def test_a_devices_screen(xml):
    with (
        mock.patch.object(mobile, "_run", mock.AsyncMock(return_value=xml)),
        suppress(StaylineError),
    ):
        asyncio.run(mobile.list_elements(None, ListElements()))


@given(
    altered(
        {"type": "tab", "at_ms": 1, "tab": "a", "url": "</script>", "title": "\ud800"},
        {"type": "frame", "at_ms": 1, "tab": "a", "jpeg": "/9j/AA=="},
    )
)
def test_a_replays_entry_is_one_line_that_is_safe_in_a_page(entry):
    (line,) = Batch(after=0, entries=[entry], more=False).lines(0)
    assert json.loads(line)["type"] and line.isascii()
    assert b"<" not in line and line.count(b"\n") == 1


@given(made_of("{{", "}}", "{{a}}", "{{b}}", " "), made_of("{{b}}", "\\1"))
def test_a_variable_is_never_read_as_a_template(text, value):
    marked = template.fill(text, {"a": "\U0010fffd", "b": "B"})
    assert template.fill(text, {"a": value, "b": "B"}) == marked.replace("\U0010fffd", value)


@given(values | made_of("/", "..", "%2e", "?", "#", "&", "\r\n", "{{call_id}}"))
def test_an_argument_stays_in_its_place_in_a_request(value):
    filled = Values({}, {"a": value})
    assert filled.body({"key": "{{args.a}}"}) == {"key": value}
    with suppress(Unfillable):
        url = filled.url("http://host/orders/{{args.a}}/items?q={{args.a}}")
        assert re.fullmatch(r"http://host/orders/(?!\.\.?/)[^/?#]+/items\?q=[^&#]*", url)
    with suppress(Unfillable):
        assert not re.search("[\r\n]", filled.headers({"x": SecretStr("{{args.a}}")})["x"])


@given(values, st.data())
def test_a_masked_field_never_shows(other, data):
    text = json.dumps({"a": [other, {"pin": {"digits": "hidden"}}], "pin": "hidden"})
    assert "hidden" not in masked_json(text[: data.draw(st.integers(0, len(text)))], ["pin"])
    assert json.loads(masked_json(text, ["pin"]))["a"][1] == {"pin": "[masked]"}


SAID = made_of("-->", "<b>", "&amp;", "\n\n", "\r", "\u2028", "NOTE ", "\x1b[2J")


@given(st.lists(st.tuples(st.integers(0, 2**42), SAID), max_size=4), st.integers(0, 2**42))
async def test_whatever_was_said_is_one_cue_of_webvtt(replies, began_ms):
    (stored := Cues()).add(events.StatusChanged.model_construct(at_ms=began_ms))
    for at_ms, text in replies:
        stored.add(events.ReplyEnded.model_construct(at_ms=at_ms, began_at_ms=at_ms, text=text))
    head, *cues = "".join(await stored.as_web_vtt([])).removesuffix("\n").split("\n\n")
    clock = r"\d{2,}:[0-5]\d:[0-5]\d\.\d{3}"
    found = [re.fullmatch(rf"{clock} --> {clock}\n<v Agent>([^<>\r\n]+)", cue) for cue in cues]
    words = [re.findall(r"[^\s\0-\x1f\x7f-\x9f\u202a-\u202e]+", text) for _, text in replies]
    said = [" ".join(each) for each in words if each]
    assert head == "WEBVTT" and sorted(html.unescape(cue[1]) for cue in found) == sorted(said)


@given(st.lists(st.tuples(st.text(min_size=1), st.text()), max_size=4), st.sampled_from([1, 900]))
async def test_a_form_is_read_as_it_was_written(fields, times):
    fields = [(name, value * times) for name, value in fields]
    assert await parse_form(urlencode(fields).encode()) == fields
