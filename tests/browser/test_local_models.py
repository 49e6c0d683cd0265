"""The first thing a new user does: no config, the printed address, one click, and talk."""

import pytest
from playwright.async_api import expect

from tests.browser.pages import button, lines, recording, session_id
from tests.programs import spoken
from tests.servers import Server

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.models
async def test_two_spoken_turns_with_the_local_models(tmp_path, visit):
    france = spoken("What is the capital of France?")
    japan = spoken("What is the capital of Japan?")
    with Server(tmp_path, "") as server:
        page = await visit(server.page_url, recording(1, france, 10, japan, 30))
        await button(page, "Talk").click()

        for turn, country in enumerate(["France", "Japan"]):
            heard = lines(page, ".user").nth(turn)
            await expect(heard).to_contain_text(country, ignore_case=True, timeout=60_000)
        answer = lines(page, ".user + .agent:last-child:not(.cut)")
        await expect(answer).to_contain_text("Tokyo", timeout=60_000)

        history = server.history(await session_id(page))
        assert [role for role, _ in history] == ["user", "assistant"] * 2
        assert "Paris" in history[1][1]
