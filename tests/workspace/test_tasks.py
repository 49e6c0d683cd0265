"""Tasks, on real workspaces."""

import time

import pytest
from pydantic import BaseModel

from stayline import (
    Agent,
    Forbidden,
    InvalidRequest,
    LimitReached,
    NotFound,
    OpenAI,
    Stayline,
    TaskSettings,
    Workspace,
)
from stayline.core.journal import records
from stayline.testing import ScriptedListen, ScriptedSpeak, ScriptedThink, SimulatedCaller
from tests.servers import KEY, Server
from tests.workspace.waiting import eventually


def shell(command):
    return {"tool": "shell", "arguments": {"command": command}}


WAIT_FOR_GO = shell("echo ran >> runs; until [ -e go ]; do sleep 0.05; done; echo released")


def test_a_tasks_result_reaches_its_program_unmasked(box):
    found = "It is 4242 4242 4242 4242."
    assert box.tasks.run("Find it", llm=ScriptedThink(default=found)).result == found
    assert [task.result for task in box.tasks.list()] == [found]
    assert "4242 4242" not in str(box.raw.events(box.app_id, box.id))


def test_a_task_makes_its_calls_in_order_and_streams_its_steps(box):
    think = ScriptedThink(
        {
            "add up": ["Writing.", shell("sleep 0.2; seq 4 > n"), shell("paste -sd+ n")],
            "1+2+3+4": "The sum is ten.",
        }
    )
    steps = []
    done = box.tasks.run("Add up to four", llm=think, on_step=steps.append)
    assert (done.status, done.result, done.steps) == ("finished", "The sum is ten.", 2)
    kinds = ["text", "tool_call", "tool_result", "tool_call", "tool_result", "text"]
    assert [step.kind for step in steps] == kinds
    assert {"shell", "give_up"} <= {tool.name for tool in think.prompts[0].tools}
    box.stop()
    assert list(box.tasks.steps(done.task_id))[4].text.strip() == "1+2+3+4"
    assert [task.result for task in box.tasks.list()] == ["The sum is ten."]


@pytest.mark.parametrize(
    ("line", "options", "result"),
    [
        (shell("true"), {"max_steps": 3}, "not done in 3 steps"),
        ({"wait_ms": 9_000}, {"timeout": 0.2}, "not done in 0.2 s"),
        ({"error": "out of credit"}, {}, "out of credit"),
        ({"tool": "give_up", "arguments": {"reason": "No such site"}}, {}, "No such site"),
        ("", {"max_steps": 2}, "not done in 2 steps"),
    ],
)
def test_a_task_that_fails_says_why(box, line, options, result):
    done = box.tasks.run("Try", llm=ScriptedThink(default=line), **options)
    assert done.status == "failed" and result in done.result


def test_a_task_has_only_its_tools_and_starts_no_other(box):
    think = ScriptedThink({"go on": shell("touch made"), "no tool named": "I may not."})
    done = box.tasks.run("Go on", llm=think, tools=["read_file"])
    assert done.result == "I may not." and not box.fs.exists("made")
    assert [tool.name for tool in think.prompts[0].tools] == ["read_file", "give_up"]
    with pytest.raises(InvalidRequest, match="Leave out 'tasks'"):
        box.tasks.execute_task("Go on", llm=think, tools=["tasks"])


def test_an_answer_is_mended_until_it_fits_the_schema(box):
    class Total(BaseModel):
        cents: int

    think = ScriptedThink(
        {"count": "Ten.", "not JSON": '{"cents": "ten"}', "$.cents": '```json\n{"cents": 10}\n```'}
    )
    assert box.tasks.run("Count", llm=think, output_schema=Total).data == {"cents": 10}
    for schema in ({"type": "money"}, {"$ref": "#/nowhere"}, {"$ref": "http://127.0.0.1:9/a"}):
        with pytest.raises(InvalidRequest, match="not a JSON Schema"):
            box.tasks.execute_task("Count", llm=think, output_schema=schema)
    quoting = ScriptedThink(default='["Run ```ls``` there"]')
    assert box.tasks.run("Quote", llm=quoting, output_schema={}).data == ["Run ```ls``` there"]
    endless = {"type": "string", "pattern": r"^(\w+\s?)*$"}  # For an engine that backtracks.
    wordy = ScriptedThink(default=f'"{"a" * 60}!"')
    assert box.tasks.run("Name", llm=wordy, output_schema=endless, max_steps=1).status == "failed"


def test_with_vision_the_model_is_shown_what_the_last_call_gave(box):
    plot = "from IPython.display import Image; Image(data=b'\\x89PNG\\r\\n\\x1a\\n', format='png')"
    think = ScriptedThink({"draw": {"tool": "run_code", "arguments": {"code": plot}}}, "Seen.")
    for vision, shown in ((True, [b"\x89PNG\r\n\x1a\n"]), (False, [])):
        assert box.tasks.run("Draw", llm=think, vision=vision).result == "Seen."
        assert [image.data for image in think.prompts[-1].messages[-1].images] == shown


def test_terminating_makes_no_further_call(box):
    think = ScriptedThink({"begin": [WAIT_FOR_GO, shell("touch second")]})
    task_id = box.tasks.execute_task("Begin", llm=think).task_id
    eventually(lambda: box.fs.exists("runs"))
    assert box.tasks.terminate_task(task_id).status == "cancelled"
    eventually(lambda: "stopped as its task ended" in list(box.tasks.steps(task_id))[-1].text)
    assert not box.fs.exists("second") and len(think.prompts) == 1
    with pytest.raises(NotFound, match="no task 'task_0'"):
        box.tasks.terminate_task("task_0")


def test_tasks_are_bounded_wait_out_a_pause_and_end_with_their_session(box):
    think = ScriptedThink(default={"wait_ms": 9_000})
    ids = [box.tasks.execute_task("Wait", llm=think).task_id for _ in range(4)]
    with pytest.raises(LimitReached, match="4 tasks are running"):
        box.tasks.execute_task("Wait", llm=think)
    eventually(lambda: len(think.prompts) == 4)
    box.pause()
    box.resume()
    eventually(lambda: len(think.prompts) == 8)
    box.stop()
    assert {box.tasks.wait(task_id).status for task_id in ids} == {"cancelled"}


def test_old_tasks_can_still_be_read(box):
    ids = [box.tasks.run(f"Job {n}", llm=ScriptedThink()).task_id for n in range(12)]
    assert box.tasks.get_task_status(ids[0]).result == "You said: Job 0"
    assert box.tasks.terminate_task(ids[0]).status == "finished"
    assert len(box.tasks.list()) == 12


async def test_a_voice_agent_starts_a_task_talks_on_and_reports_its_end(client):
    think = ScriptedThink(
        {
            "has finished": "The backup is done.",
            "back up": {"tool": "execute_task", "arguments": {"task": "Copy it"}},
            "has started": "I am on it.",
            "copy it": WAIT_FOR_GO,
            "released": "Copied.",
            "weather": "Sunny.",
        }
    )
    listen = ScriptedListen(["Back up my files.", "How is the weather?"])
    agent = Agent(client, stt=listen, llm=think, tts=ScriptedSpeak(word_ms=30))
    async with (
        agent.create_async_session(workspace=Workspace(tools=["tasks"])) as session,
        SimulatedCaller(session) as caller,
    ):
        await caller.say()
        assert (await caller.next("turn.ended")).text == "I am on it."
        await caller.say()
        assert (await caller.next("turn.ended")).text == "Sunny."
        await session.fs.write("go", "")
        assert (await caller.next("turn.ended")).text == "The backup is done."
        assert "Copied." in think.prompts[-1].messages[-1].content
        used = [m.tool.name for m in await session.get_history() if m.tool]
        assert used == ["execute_task"]


def test_a_task_cannot_get_around_an_approval(client):
    think = ScriptedThink({"wipe": shell("touch wiped"), "not approved": "It was refused."})
    agent = Agent(client, llm=think, text_only=True, require_approval=["shell"])
    with agent.create_session(workspace=True) as session:
        task_id = session.tasks.execute_task("Wipe it").task_id
        eventually(lambda: session.get_info().approvals)
        session.deny(session.get_info().approvals[0].call_id)
        assert session.tasks.wait(task_id).result == "It was refused."
        assert not session.fs.exists("wiped") and not session.get_history()


def test_a_named_agents_approvals_hold_for_its_task(tmp_path):
    (config := tmp_path / "stayline.toml").write_text(
        f'[agents.worker]\nrequire_approval = ["shell"]\n{CONFIG}'
    )
    with Stayline(config=config, data=tmp_path) as client, client.create_session() as box:
        box.tasks.execute_task("Begin", agent="worker")
        assert eventually(lambda: box.get_info().approvals)[0].name == "shell"


def test_a_pause_does_not_count_against_a_call(box, monkeypatch):
    monkeypatch.setattr(records, "WORKSPACE_TOOL_MS", 3_000)
    task_id = box.tasks.execute_task("Begin", llm=ScriptedThink({"begin": WAIT_FOR_GO})).task_id
    eventually(lambda: box.fs.exists("runs"))
    box.pause()
    time.sleep(3)
    box.resume()
    box.fs.write("go", "")
    assert box.tasks.wait(task_id).result == "You said: released"


def test_a_client_names_only_the_models_that_it_may(remote):
    with remote.create_session(workspace=True) as box:
        with pytest.raises(Forbidden):
            box.tasks.execute_task("Go", llm=OpenAI(base_url="http://127.0.0.1:9/v1"))
        with pytest.raises(NotFound, match="no agent named 'nobody'"):
            box.tasks.execute_task("Go", agent="nobody")
    with pytest.raises(InvalidRequest, match="no tool or service 'shel'"):
        remote.create_session(workspace=Workspace(tasks=TaskSettings(tools=["shel"]))).start()


CONFIG = """
[agents.worker.think]
provider = "stayline.testing:ScriptedThink"
replies.begin = { tool = "shell", arguments = { command = "echo ran >> runs; sleep 60" } }
replies.unknown = "I cannot tell whether it ran."
"""


def test_a_task_goes_on_after_a_crash_and_its_call_is_not_made_again(tmp_path):
    with Server(tmp_path, CONFIG) as server, Stayline(server.url, KEY) as client:
        box = client.create_session(workspace=True)
        box.start()
        task_id = box.tasks.execute_task("Begin", agent="worker").task_id
        eventually(lambda: box.fs.exists("runs"))
        server.kill()
        server.start()
        assert box.tasks.wait(task_id).result == "I cannot tell whether it ran."
        assert box.fs.read("runs") == "ran\n"
        box.stop()
