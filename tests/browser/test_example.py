"""examples/spanish_page: its own backend and page, at another origin than the server's."""

import asyncio
import json
import socket
import subprocess
import sys

import httpx2
import pytest
from playwright.async_api import expect

from stayline.providers import ToolCall
from stayline.testing import OpenAIStandIn, babble
from tests.browser.pages import button, recording
from tests.examples import EXAMPLES, model, vendor
from tests.servers import KEY, Server, clean_environment

pytestmark = pytest.mark.asyncio(loop_scope="module")

QUESTION = "¿Cuándo llega mi pedido?"
CUSTOMERS = {
    "sol": ("Panadería Sol", "Sevilla", "La harina llega mañana."),
    "luna": ("Café Luna", "Bogotá", "Las tazas llegan el viernes."),
}
ASKING = recording(2, babble(), 2)


@pytest.fixture(scope="module")
def openai():
    replies = model({QUESTION: ToolCall("consultar_pedido")})
    with OpenAIStandIn(replies, QUESTION, ms_per_char=5) as openai:
        yield openai


@pytest.fixture(scope="module")
def shop(tmp_path_factory, openai):
    """The address of the example's site."""
    example = EXAMPLES / "spanish_page"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        config = (example / "stayline.toml").read_text().replace(":3000", f":{port}")
        config += 'listen = "openai"\nthink = "openai"\nspeak = "openai"' + vendor(openai)
        with (
            Server(tmp_path_factory.mktemp("shop"), config) as server,
            subprocess.Popen(
                [sys.executable, "-m", "uvicorn", "shop:app", "--fd", str(descriptor)],
                cwd=example,
                env=clean_environment(STAYLINE_URL=server.url, STAYLINE_API_KEY=KEY),
                pass_fds=[descriptor],
            ) as backend,
        ):
            try:
                yield f"http://127.0.0.1:{port}"
            finally:
                backend.kill()


async def call(browser, shop, user):
    """Signs in, and asks aloud. Returns all the text that the server sent to the page."""
    order = CUSTOMERS[user][-1]
    login, frames = {"username": user, "password": "demo"}, []
    async with await browser.new_context(permissions=["microphone"], http_credentials=login) as tab:
        page = await tab.new_page()
        page.on("websocket", lambda link: link.on("framereceived", lambda got: frames.append(got)))
        await page.goto(shop)
        await button(page, "Hablar").dblclick()
        # The microphone repeats its question, in case a slow machine cuts off the first answer.
        await expect(page.get_by_role("log")).to_contain_text(f"Asistente: {order}")
        await expect(page.get_by_role("log")).to_contain_text(f"Tú: {QUESTION}")
        await button(page, "Colgar").dblclick()
        await expect(button(page, "Hablar")).to_be_enabled()
        await expect(button(page, "Colgar")).to_be_disabled()
    assert sum('"ready"' in frame for frame in frames if isinstance(frame, str)) == 1
    return str([json.loads(frame) for frame in frames if isinstance(frame, str)])


def known(text):
    """The customers' details that are in this text."""
    return {detail for details in CUSTOMERS.values() for detail in details if detail in text}


async def test_two_customers_at_once_each_get_their_own_context(chromium, shop, openai):
    browser = await chromium(ASKING)
    received = await asyncio.gather(*(call(browser, shop, user) for user in CUSTOMERS))
    prompts = [known(str(each.body)) for each in openai.requests if each.role == "think"]
    everyone = [set(details) for details in CUSTOMERS.values()]
    assert all(any(prompt <= own for own in everyone) for prompt in prompts)
    for (name, city, order), text in zip(CUSTOMERS.values(), received, strict=True):
        assert {name, city, order} in prompts
        # The city is only in the prompt, which no page sees.
        assert known(text) - {name} == {order}
    heard = [each.body for each in openai.requests if each.role == "listen"]
    assert heard and all("es" in (body.get("languages") or [body["language"]]) for body in heard)


@pytest.mark.parametrize("login", [None, ("sol", "wrong"), ("nadie", "demo")])
async def test_there_is_no_call_without_signing_in(shop, login):
    async with httpx2.AsyncClient(auth=login, trust_env=False, timeout=60) as client:
        assert (await client.post(f"{shop}/call")).status_code == 401
