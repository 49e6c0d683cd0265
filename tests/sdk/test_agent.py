import subprocess
import sys
from dataclasses import dataclass
from typing import Literal

import pytest

from stayline import (
    Agent,
    AgentSession,
    DeepgramSTT,
    ElevenLabsTTS,
    InvalidRequest,
    OpenAI,
    OpenAITTS,
    Stayline,
    ToolContext,
    ToolError,
    tool,
)
from stayline.sdk._agent.tools import runnable
from stayline.testing import ScriptedThink
from tests.servers import KEY

CONTEXT = ToolContext(None, {}, "call_1")


def test_builders_return_new_agents():
    base = Agent(instructions="One.")
    changed = base.with_instructions("Two.").with_llm(OpenAI())
    assert (base.instructions, changed.instructions) == ("One.", "Two.")
    assert "openai" in repr(changed) and "openai" not in repr(base)
    with pytest.raises(AttributeError):
        base.instructions = "Three."


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("greeting", "Hola."),
        ("failure_message", "Perdón."),
        ("language", "es"),
        ("max_history", 4),
        ("turn", {"silence_ms": 300}),
    ],
)
def test_a_builder_sets_what_its_keyword_does(keyword, value):
    built = getattr(Agent(), f"with_{keyword}")(value)
    assert repr(built) == repr(Agent(**{keyword: value})) == f"Agent({keyword}={value!r})"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: OpenAI(modle="x"), "OpenAI: modle: unknown key. Did you mean 'model'"),
        (lambda: ElevenLabsTTS(voiceid="x"), "Did you mean 'voice_id'"),
        (lambda: OpenAI(temperature=9, api_key="sk-1"), "temperature"),
        (lambda: Agent(instruction="x"), "Did you mean 'instructions'"),
        (lambda: Agent().create_session(idle_timout=1), "Did you mean 'idle_timeout'"),
        (lambda: Agent().with_stt(OpenAITTS()), "OpenAITTS cannot be an agent's stt"),
        (lambda: Agent().with_llm(OpenAI), "instance"),
        (lambda: Agent(tools=print), "must be a list"),
        (lambda: Agent(hooks=[print]), "register_hooks"),
        (lambda: Stayline("localhost:8470"), "http://"),
    ],
)
def test_a_mistake_fails_at_once_with_the_fix(mistake, message):
    with pytest.raises(InvalidRequest, match=message) as caught:
        mistake()
    assert "sk-1" not in str(caught.value)


def test_no_repr_shows_a_key():
    stt, tts = DeepgramSTT(api_key="secret-1"), ElevenLabsTTS(key="secret-2")
    client = Stayline("http://127.0.0.1:1", api_key="secret-3")
    agent = Agent(client).with_stt(stt).with_tts(tts)
    assert "secret-" not in repr([stt, tts, client, agent, agent.create_session()])


def test_extra_passes_anything_through(client, openai):
    llm = OpenAI(base_url=openai.base_url, extra={"top_k": 5})
    with Agent(client, llm=llm).create_session() as session:
        session.think("Hi").wait()
    assert openai.requests[0].body["top_k"] == 5


def test_your_own_provider_is_closed_by_its_last_user(tmp_path):
    class Counting(ScriptedThink):
        closes = 0

        async def close(self):
            self.closes += 1

    think = Counting()
    with Agent(llm=think, text_only=True).create_session() as session:
        session.update(instructions="New.")
        assert session.think("Hi").wait().text == "You said: Hi" and think.closes == 0
    assert think.closes == 1


def test_your_own_provider_cannot_be_sent_to_a_server(server):
    agent = Agent(Stayline(server.url, KEY), llm=ScriptedThink())
    with pytest.raises(InvalidRequest, match="--app"):
        agent.create_session().start()


def test_a_sync_handler_can_wait_for_the_session(client):
    replies = []
    with Agent(client).create_session() as session:

        def follow_up(event):
            if event.turn == 1:
                replies.append(session.think("Two").wait().text)
                session.stop()

        session.on("turn.ended", follow_up)
        news = session.events()
        session.think("One")
        assert list(news)[-1].status == "stopped"
    assert replies == ["You said: Two"]


def test_importing_loads_no_server_model_or_numpy():
    code = "import sys; from stayline import Agent, OpenAI, tool; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "fastapi", "httpx2", "stayline.engine"} & set(loaded)


@dataclass
class Seat:
    row: int


@tool
def book(
    name: str,
    seat: Seat,
    ctx: ToolContext[AgentSession],
    meal: Literal["veg", "fish"] = "veg",
    schema: int = 1,
):
    """Book a seat.

    Args:
        name: Who travels.
    """
    if not seat.row:
        raise ToolError("no such row")
    return {"seat": seat, "meal": meal, "key": ctx.idempotency_key}


def test_the_schema_comes_from_the_signature_and_docstring():
    schema = book.spec.parameters
    assert (book.spec.name, book.spec.description) == ("book", "Book a seat.")
    assert list(schema["properties"]) == ["name", "seat", "meal", "schema"]
    assert schema["required"] == ["name", "seat"]
    assert schema["properties"]["name"] == {"type": "string", "description": "Who travels."}
    assert schema["properties"]["meal"]["enum"] == ["veg", "fish"]
    assert book("A", Seat(1), CONTEXT)["meal"] == "veg"


@pytest.mark.parametrize(
    ("arguments", "told", "failed"),
    [
        (
            {"name": "A", "seat": {"row": "3"}},
            '{"seat":{"row":3},"meal":"veg","key":"call_1"}',
            False,
        ),
        ({"name": "A"}, "Bad arguments: seat: is required", True),
        ({"nam": "A"}, "There is no argument 'nam'. Did you mean 'name'?", True),
        ({"name": "A", "seat": {"row": 0}}, "no such row", True),
    ],
)
async def test_results_bad_arguments_and_exceptions_become_text(arguments, told, failed):
    assert await runnable(book).run(arguments, CONTEXT) == (told, failed)


async def test_a_method_can_be_a_tool():
    class Shop:
        stock = 3

        @tool
        async def count(self, item: str):
            return f"{self.stock} {item}"

    assert await runnable(Shop().count).run({"item": "pears"}, CONTEXT) == ("3 pears", False)


@pytest.mark.parametrize("function", [lambda *items: 0, lambda: 0])
def test_a_function_that_cannot_be_a_tool_says_why(function):
    with pytest.raises(InvalidRequest, match="The tool '<lambda>'"):
        tool(function)


def test_the_last_change_to_the_prompt_wins():
    llm = OpenAI(system_messages=[{"role": "system", "content": "Two."}])
    agent = Agent(instructions="One.").with_llm(llm)
    assert (agent.instructions, agent.with_instructions("Three.").instructions) == (
        "Two.",
        "Three.",
    )


def test_a_folder_has_one_engine_however_it_is_spelt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Stayline(data="d")._backend is Stayline(data=tmp_path / "d")._backend


def test_default_clients_share_an_engine():
    with Agent(llm=ScriptedThink(), text_only=True).create_session() as session:
        Stayline().sessions.attach(session.id).detach()
        assert session.think("Hi").wait().outcome == "ok"


def test_a_provider_object_is_named_as_stored_sessions_name_it():
    assert "stayline.sdk._objects:ScriptedThink_" in repr(Agent(llm=ScriptedThink()))
