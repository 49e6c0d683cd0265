"""Requests signed by Twilio's own package, and the TwiML that answers them."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from twilio.rest import Client
from twilio.twiml.voice_response import VoiceResponse
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from tests.commands import stayline
from tests.phone.lines import (
    FALLBACK,
    KEYLESS,
    PUBLIC,
    SID,
    SUPPORT,
    TOKEN,
    WEBHOOK,
    form,
    line,
    post,
)
from tests.servers import KEY


def test_the_answer_is_what_twilios_package_would_write(server):
    answer = post(server, WEBHOOK, form(1))
    (stream,), redirect = document = fromstring(answer.content)
    expected = VoiceResponse()
    noun = expected.connect().stream(url="wss://voice.example.com/twilio/stream")
    noun.parameter(name="token", value=stream[0].get("value"))
    noun.parameter(name="seeks_room", value="yes")
    expected.redirect(redirect.text)

    def shape(root):
        return [(each.tag, each.attrib, each.text) for each in root.iter()]

    assert shape(document) == shape(fromstring(str(expected)))
    assert len(stream[0].get("value")) < 490 and redirect.text.startswith(f"{PUBLIC}/twilio/")


def test_a_webhook_that_is_sent_again_finds_its_session(server):
    for signed in (WEBHOOK, WEBHOOK.replace(".com", ".com:443")):
        assert post(server, WEBHOOK, form(2), signed).status_code == 200
    assert len(server.api.get(f"sessions?channel={form(2)['CallSid']}").json()["sessions"]) == 1


@pytest.mark.parametrize(
    "path", ["voice", *(f"calls/ses_1/{step}" for step in ("next", "summary", "dialled", "status"))]
)
def test_an_unsigned_request_is_refused(server, path):
    url = f"{PUBLIC}/twilio/{path}"
    assert post(server, url, form(3), token="").status_code == 403
    assert post(server, url, form(3), token="another").status_code == 403
    refused = post(server, url, form(3), signed_url=url.replace(PUBLIC, server.url))
    assert refused.status_code == 403 and "public_url" in refused.text
    assert post(server, f"{url}?tries=1", form(3), signed_url=url).status_code == 403
    assert not server.api.get(f"sessions?channel={form(3)['CallSid']}").json()["sessions"]


@pytest.mark.parametrize("start", [{}, {"token": "wrong"}, {"token": KEY}, None])
def test_a_stream_without_its_token_is_closed(server, start):
    ids = {"callSid": "CA" + "0" * 32, "streamSid": "MZ1", "customParameters": start}
    with connect(server.url.replace("http", "ws") + "/twilio/stream", proxy=None) as socket:
        socket.send(json.dumps({"event": "start", "start": ids}))
        with pytest.raises(ConnectionClosedError, match="1008"):
            socket.recv(10)


@pytest.mark.parametrize(("to", "logged"), [("+15559999", "[twilio] numbers"), (KEYLESS, "no key")])
def test_a_call_that_no_agent_can_take_goes_to_the_fallback(server, to, logged):
    """A local model never stands in on a phone call."""
    document = fromstring(post(server, WEBHOOK, form(int(to), To=to)).content)
    assert document.find("Dial/Number").text == FALLBACK and logged in server.log


def test_a_stream_that_never_opens_is_not_tried_for_ever(server):
    document, tries = fromstring(post(server, WEBHOOK, form(4)).content), 0
    while (redirect := document.find("Redirect")) is not None:
        document = fromstring(post(server, redirect.text.partition("#")[0], form(4)).content)
        assert (tries := tries + 1) < 10
    assert document.find("Dial/Number").text == FALLBACK and "Check the proxy" in server.log


async def test_a_trial_account_is_named_and_the_proxy_is_not_blamed(server, carrier, monkeypatch):
    monkeypatch.setattr(carrier, "trial", True)
    before = len(server.log)
    async with carrier.call(WEBHOOK, to=SUPPORT) as call:
        await call.until(lambda: call.ended)
    assert call.announced[0] == "The Stream verb is not available on trial accounts."
    assert not call.dialled and not call.heard.pcm
    assert "Upgrade it" in server.log[before:] and "proxy" not in server.log[before:]


def test_a_withheld_number_is_not_passed_on_to_the_fallback(server):
    document = fromstring(post(server, WEBHOOK, form(5, To=KEYLESS, From="anonymous")).content)
    assert document.find("Dial").get("callerId") == KEYLESS


def test_a_client_cannot_claim_a_line_or_list_transfers(server):
    phone = {"direction": "inbound", "caller_number": "+1", "own_number": "+2"}
    for spec in ({"phone": phone}, {"agent": {"transfers": {"mine": "+19005550100"}}}):
        assert server.api.post("sessions", json=spec).status_code == 403


def test_our_request_for_a_call_is_like_that_of_twilios_client(server, carrier):
    client = Client(SID, TOKEN)
    client.api.base_url = carrier.base_url
    client.http_client.session.trust_env = False
    assert client.api.v2010.absolute_url("x").startswith("http://127.0.0.1:")
    events = ["ringing", "answered", "completed"]
    call = client.calls.create(
        to="+14155550123",
        from_=SUPPORT,
        url=WEBHOOK,
        timeout=30,
        status_callback=WEBHOOK,
        status_callback_event=events,
    )
    theirs = carrier.requests[-1]
    assert client.calls(call.sid).update(status="canceled").status == "canceled"
    assert call.status == "queued" and call.sid.startswith("CA")
    carrier.fail("refuse")
    assert server.api.post("calls", json={"to": "+14155550123"}).status_code == 424
    ours = carrier.requests[-1]
    assert (ours.path, ours.body.keys()) == (theirs.path, theirs.body.keys())
    assert ours.body["StatusCallbackEvent"] == theirs.body["StatusCallbackEvent"]


def test_the_doctor_prints_the_url_to_give_twilio(tmp_path):
    config = f'public_url = "{PUBLIC}"\n[twilio]\naccount_sid = "{SID}"\nauth_token = "{TOKEN}"\n'
    scripted = "\n".join(
        f'{role} = "stayline.testing:Scripted{role.title()}"'
        for role in ("listen", "think", "speak")
    )
    (tmp_path / "stayline.toml").write_text(
        f'{config}numbers = {{ "{SUPPORT}" = "default" }}\n[agents.default]\n{scripted}'
    )
    printed = stayline("doctor", "--port", "0", cwd=tmp_path).stdout
    assert f"{WEBHOOK}#" in printed and f"{SUPPORT} is answered by default" in printed
    (tmp_path / "stayline.toml").write_text(config.partition("\n")[2])
    assert (
        "needs public_url" in stayline("doctor", "--port", "0", cwd=tmp_path, succeeds=False).stdout
    )


def test_a_call_for_an_agent_that_lacks_a_variable_goes_to_the_fallback(tmp_path):
    with line(tmp_path, numbers={SUPPORT: "reminders"}) as server:
        document = fromstring(post(server, WEBHOOK, form(1)).content)
    assert document.find("Dial/Number").text == FALLBACK and "{{time}} in greeting" in server.log
