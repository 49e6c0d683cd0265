"""Each way in says which variable has no value."""

import pytest

from stayline import Agent, Stayline
from stayline.protocol.errors import InvalidRequest
from tests.commands import stayline
from tests.servers import KEY, SCRIPTED, Server

CONFIG = f'{SCRIPTED}greeting = "Come at {{{{time}}}}."'
SAYS = "{{time}} in greeting"


def test_over_http_and_through_the_sdk(tmp_path):
    with Server(tmp_path, CONFIG) as server:
        for route in ("sessions", "join"):
            answer = server.api.post(route, json={})
            assert answer.status_code == 400 and SAYS in answer.text
        with Stayline(server.url, api_key=KEY) as client, pytest.raises(InvalidRequest, match=SAYS):
            Agent(client).create_session().start()
        assert server.api.get("sessions").json()["sessions"] == []


def test_on_the_command_line(tmp_path):
    (tmp_path / "stayline.toml").write_text(CONFIG)
    call = ("call", "--text", "Hi", "--data", "data")
    assert SAYS in stayline(*call, cwd=tmp_path, succeeds=False).stderr
    assert "Come at ten." in stayline(*call, "--var", "time=ten", cwd=tmp_path).stdout
    chat = stayline("chat", "--data", "data", "--var", "time=six", cwd=tmp_path, input="")
    assert "Come at six." in chat.stdout
