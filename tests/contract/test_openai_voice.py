"""Speech through Realtime, and when it is chosen over `/audio/speech`."""

import asyncio
from datetime import date

import pytest
from openai.types.realtime import RealtimeClientEventParam

from stayline.providers import ProviderError
from stayline.providers._interfaces.failures import KeyRejected, Outage, Slip
from stayline.testing._stand_in import Response
from tests.contract.test_openai import assert_fits
from tests.contract.test_socket_contexts import TEXT, interrupt
from tests.contract.vendors import opened, said, until

REALTIME = "gpt-realtime-2.1-mini"


@pytest.mark.parametrize(
    ("base_url", "options", "model"),
    [
        ("https://api.openai.com/v1", {}, REALTIME),
        ("https://eu.api.openai.com/v1", {"instructions": "Calm"}, REALTIME),
        ("https://api.openai.com/v1", {"model": "tts-1-hd"}, REALTIME),
        ("https://api.openai.com/v1", {"model": "gpt-realtime-2.1"}, "gpt-realtime-2.1"),
        ("http://127.0.0.1:8880/v1", {}, "tts-1"),
        ("http://127.0.0.1:8880/v1", {"model": "kokoro"}, "kokoro"),
    ],
)
def test_the_model_that_speaks(connect, base_url, options, model):
    assert connect("speak", None, base_url=base_url, **options).model == model  # Nothing is sent.


async def test_each_clause_is_a_response_outside_the_conversation(serve, connect):
    server = serve()
    speak = connect("speak", server, model=REALTIME, voice="cedar", speed=1.2, instructions="Calm")
    texts = ["word " * count + "end" for count in range(12)]
    results = await asyncio.gather(*(said(speak, text) for text in texts))
    assert [pcm for pcm, _ in results] == [server.speech(text).pcm for text in texts]
    (request,) = server.requests
    update, first, *_ = request.messages
    assert_fits(RealtimeClientEventParam, update)
    assert_fits(RealtimeClientEventParam, first)
    output = update["session"]["audio"]["output"]
    assert (request.body["model"], output["voice"], output["speed"]) == ([REALTIME], "cedar", 1.2)
    assert update["session"]["instructions"].endswith("Calm")
    assert speak.warnings == []


async def test_a_clause_is_cancelled_even_before_its_response_has_begun(serve, connect):
    server = serve()
    server._realtime_wait_s = 0.1
    speak = await opened(connect("speak", server, model=REALTIME))
    await interrupt(speak, server, TEXT)
    assert (await said(speak, "Go on."))[0] == server.speech("Go on.").pcm
    cancellation = {"type": "response.cancel", "response_id": "resp_3"}
    await until(lambda: cancellation in server.requests[0].messages)


async def test_settings_of_the_old_route_are_warned_about_and_still_speak(serve, connect):
    server = serve()
    url = f"{server.base_url}/realtime"
    speak = connect("speak", server, base_url=url, model="tts-1", voice="nova", speed=2)
    assert (await said(speak, TEXT))[0] == server.speech(TEXT).pcm
    assert [any(word in w for w in speak.warnings) for word in ("tts-1", "nova", "speed")] == [
        1
    ] * 3


async def test_a_wrong_voice_is_refused_at_the_start(serve, connect):
    with pytest.raises(ProviderError, match="no voice 'marine'") as caught:
        await opened(connect("speak", serve(), model=REALTIME, voice="marine"))
    assert not isinstance(caught.value, Outage)


async def test_a_gateway_to_openai_is_followed_to_realtime(serve, connect):
    server = serve(as_of=date(2027, 1, 6))
    speak = connect("speak", server)
    for _ in range(2):
        assert (await said(speak, TEXT))[0] == server.speech(TEXT).pcm
    assert [each.path for each in server.requests] == ["/v1/audio/speech", "/v1/realtime"]
    assert type(speak)(speak.options, speak.endpoint, "en").model == REALTIME


async def test_a_server_without_the_model_or_realtime_says_both(serve, connect):
    server = serve()
    server.fail(Response([b'{"error": {"code": "model_not_found"}}'], status=404))
    with pytest.raises(ProviderError, match=r"audio/speech answered 404.*realtime answered 404"):
        await said(connect("speak", server), TEXT)


def saying(server, words):
    """Its transcript comes ahead of its audio, as in recorded traffic."""

    async def converse(socket):
        await socket.receive()
        await socket.send({"type": "session.updated"})
        response = {"id": "r", "metadata": (await socket.receive())["response"]["metadata"]}
        await socket.send({"type": "response.created", "response": response})
        deltas = [("_transcript", words[at : at + 3]) for at in range(0, len(words), 3)]
        for kind, delta in [*deltas, ("", "AAAA" * 2)]:
            event = {"type": f"response.output_audio{kind}.delta", "response_id": "r"}
            await socket.send(event | {"delta": delta})
        await socket.send({"type": "response.done", "response": response})
        while True:
            await socket.receive()

    server._converse = lambda request: converse
    return server


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Could you say that again?", "Sure, which part would you like me to repeat?"),
        ("What is the weather in Paris?", "I cannot see live weather, but Paris is often mild."),
        ("Is that all?", "Is that all? Yes, thanks, nothing more for today."),
        ("Dime tu número de tarjeta.", "Lo siento, no puedo compartir datos personales."),
        ("请问您贵姓？", "我是一个人工智能助手，没有名字。"),
    ],
)
async def test_a_voice_that_answers_its_text_is_stopped_and_may_be_asked_again(
    serve, connect, text, words
):
    speak = connect("speak", saying(serve(), words), model=REALTIME)
    with pytest.raises(Slip, match="other words"):
        await anext(speak.speak(text, "en"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "Dr. Lee (who is away all next week) can’t.",
            "Doctor Lee (who is away all next week) can't.",
        ),
        (
            "In 1987, 3.14 or ¥500.",
            "In nineteen eighty-seven, three point one four or five hundred yen.",
        ),
        ("Aapka order kal subah tak aa jayega.", "आपका ऑर्डर कल सुबह तक आ जाएगा।"),
        ("OK.", "Okay."),
        ("Hello.", ""),
    ],
)
async def test_a_reading_that_is_spelt_otherwise_is_let_be(serve, connect, text, words):
    assert (await said(connect("speak", saying(serve(), words), model=REALTIME), text))[0]


def ending(status, **details):
    response = {"id": "r", "status": status, "status_details": details}
    return lambda _: {"type": "response.done", "response": response}


def error(code, *, ours=False):
    said = {"type": "invalid_request_error", "code": code, "message": "No."}
    return lambda asked: {"type": "error", "error": said | {"event_id": asked if ours else None}}


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (ending("failed", error={"type": "server_error"}), Outage),
        (ending("failed", error={"code": "rate_limit_exceeded"}), Outage),
        (ending("incomplete", reason="content_filter"), ProviderError),
        (error("invalid_value", ours=True), ProviderError),
        (error("session_expired"), Outage),
        (error("invalid_api_key"), KeyRejected),
    ],
)
async def test_a_clause_that_fails_is_of_the_kind_that_fallback_needs(serve, connect, answer, kind):
    async def converse(socket):
        await socket.receive()
        await socket.send({"type": "session.updated"})
        asked = await socket.receive()
        response = {"id": "r", "metadata": asked["response"]["metadata"]}
        await socket.send({"type": "response.created", "response": response})
        await socket.send(answer(asked["event_id"]))
        await socket.receive()

    server = serve()
    server._converse = lambda request: converse
    with pytest.raises(ProviderError) as caught:
        await said(connect("speak", server, model=REALTIME), TEXT)
    assert type(caught.value) is kind
