import asyncio
import threading
import uuid

import pytest

from stayline import Agent, NotFound, OpenAI, OpenAITTS, ProviderError, ToolContext, events, tool
from stayline.testing import SimulatedCaller

LONG = "word " * 200


def pairs(history):
    return [(message.role, message.content) for message in history]


def caller_for(session):
    return SimulatedCaller(getattr(session, "inner", session))


async def next_of(session_events, event_type):
    async with asyncio.timeout(30):
        return await anext(event async for event in session_events if event.type == event_type)


async def test_the_whole_life_of_a_session(way):
    seen = []
    session = way.session(name="demo", channel="room", agent_uid="1", remote_uids=["100"])
    for name in ("started", "stopped", "error"):
        session.on(name, lambda data, name=name: seen.append((name, data)))
    assert (session.id, session.status) == (None, "idle")

    session_id = await session.start()
    assert (session.id, session.status) == (session_id, "running")
    await session.say("Important message", priority="INTERRUPT", interruptable=False)
    reply = await (await session.think("What can you do?")).wait()
    assert (reply.text, reply.outcome, reply.turn) == ("Got What can you do?", "ok", 2)
    info = await session.get_info()
    assert (info.name, info.channel, info.agent_uid, info.remote_uids) == (
        "demo",
        "room",
        "1",
        ["100"],
    )
    assert session_id in [found.id for found in await session.raw.list(session.app_id)]

    await session.stop()
    await session.stop()
    assert session.status == "stopped"
    assert pairs(await session.get_history()) == [
        ("assistant", "Important message"),
        ("user", "What can you do?"),
        ("assistant", "Got What can you do?"),
    ]
    assert await session.start() == session_id
    assert len(await session.get_history()) == 3
    await session.stop()
    assert seen == [(name, {"agent_id": session_id}) for name in ("started", "stopped")] * 2


async def test_a_call_in_the_wrong_state_raises(way):
    session = way.session()
    with pytest.raises(RuntimeError, match=r"^Cannot say in idle state$"):
        await session.say("Hello!")
    with pytest.raises(RuntimeError, match="No agent ID"):
        await session.get_history()
    async with session:
        with pytest.raises(RuntimeError, match=r"^Cannot start session in running state$"):
            await session.start()
        with pytest.raises(ValueError, match="priority"):
            await session.say("Hello!", priority="URGENT")
    with pytest.raises(RuntimeError, match=r"^Cannot interrupt in stopped state$"):
        await session.interrupt()


async def test_status_follows_the_server(way):
    session, stopped = way.session(idle_timeout=0.2), threading.Event()
    session.on("stopped", lambda _: stopped.set())
    await session.start()
    assert await asyncio.to_thread(stopped.wait, 30)
    assert (session.status, (await session.get_info()).reason) == ("stopped", "idle_timeout")


async def test_stopping_a_session_that_is_gone_succeeds(way):
    session = way.session()
    await session.start()
    await way.sessions.delete(session.id)
    await session.stop()
    assert session.status == "stopped"
    with pytest.raises(NotFound):
        await way.sessions.get(session.id)


async def test_a_failed_start_fires_error_once_and_can_be_tried_again(way):
    errors, session = [], way.session(way.agent(tts={"provider": "minimax", "api_key": "k"}))
    session.on("error", errors.append)
    for attempt in (1, 2):
        with pytest.raises(ProviderError, match="minimax"):
            await session.start()
        assert session.status == "error"
        assert len(errors) == attempt and isinstance(errors[-1], ProviderError)


async def test_a_turns_failure_reaches_the_handle_and_the_error_handler(way):
    errors = []
    async with way.session() as session:
        session.on("error", errors.append)
        reply = await (await session.think("fail")).wait()
    assert reply.outcome == "error" and "no luck" in str(errors[0])


async def test_priorities_interrupt_and_think_behind_speech_that_cannot_be_cut(way):
    async with way.session() as session, caller_for(session) as caller:
        long = await session.say(LONG)
        assert (await (await session.say("No.", priority="IGNORE")).wait()).outcome == "dropped"
        firm = await session.say("Hear me out now.", priority="APPEND", interruptable=False)
        with pytest.raises(TimeoutError):
            await firm.wait(timeout=0.01)
        await session.interrupt()
        asked = await session.think("And?")
        outcomes = [(await handle.wait()).outcome for handle in (long, firm, asked)]
        history = pairs(await session.get_history())
    assert outcomes == ["interrupted", "ok", "ok"] and caller.heard.duration_ms >= 6 * 60
    assert history[-3:] == [
        ("assistant", "Hear me out now."),
        ("user", "And?"),
        ("assistant", "Got And?"),
    ]


async def test_history_variables_language_and_hidden_metadata(way, openai):
    agent = way.agent(instructions="Help {{who}}.").with_llm(OpenAI(base_url=openai.base_url))
    past = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Noted"}]
    options = {"variables": {"who": "the guest"}, "metadata": {"pin": "s3cret"}, "language": "es"}
    async with way.session(agent, history=past, **options) as session:
        await (await session.think("Now")).wait()
        info = await session.get_info()
    body = openai.requests[0].body
    assert [m["content"] for m in body["messages"]] == [
        "Help the guest.\n\nReply in Spanish.",
        "Earlier",
        "Noted",
        "Now",
    ]
    assert "s3cret" not in str(body)
    assert (info.metadata, info.agent["language"]) == ({"pin": "s3cret"}, "es")


async def test_update_changes_the_prompt_params_and_providers_in_mid_call(way, openai):
    url = f"{openai.base_url}/chat/completions"
    llm = OpenAI(
        key="sk-mine", base_url=url, system_messages=[{"role": "system", "content": "One."}]
    )
    async with way.session() as session, caller_for(session):
        await session.update(llm=llm, tts=OpenAITTS(voice="echo", base_url=openai.base_url))
        await (await session.think("a")).wait()
        two = [{"role": "system", "content": "Two."}]
        await session.update(
            {"llm": {"system_messages": two, "params": {"model": "m2", "seed": 4}}}
        )
        await (await session.think("b")).wait()
        with pytest.raises(ValueError, match="Did you mean 'instructions'"):
            await session.update(instrucions="Three.")
        info = await session.get_info()
    first, second = [request for request in openai.requests if request.role == "think"]
    assert [r.body["messages"][0]["content"] for r in (first, second)] == ["One.", "Two."]
    assert (second.body["model"], second.body["seed"]) == ("m2", 4)
    assert second.headers["authorization"] == "Bearer sk-mine"
    assert openai.requests[-1].body["voice"] == "echo"
    assert [stage.provider for stage in info.stages] == ["ScriptedListen", "openai", "openai"]
    assert "sk-mine" not in f"{info} {session} {session.agent} {llm!r} {llm} {llm.model_dump()}"


async def test_a_preset_chooses_the_model(way, openai):
    agent = way.agent().with_llm(OpenAI(base_url=openai.base_url, model="mine"))
    async with way.session(agent, preset="openai_gpt_5_mini") as session:
        assert (await session.get_info()).stages[1].model == OpenAI().model
    with pytest.raises(ValueError, match="Did you mean 'openai_tts_1'"):
        await way.session(preset="openai_tts1").start()


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_tool_gets_its_arguments_and_context(way, is_async):
    contexts = []

    def lookup(ticket_id: str, ctx: ToolContext):
        contexts.append((ctx, ctx.session.get_info().id))
        return {"id": ticket_id}

    async def lookup_async(ticket_id: str, ctx: ToolContext):
        contexts.append((ctx, (await ctx.session.get_info()).id))
        return {"id": ticket_id}

    async with way.session(metadata={"customer": 7}) as session:
        await session.update(tools=[tool(name="lookup")(lookup_async) if is_async else lookup])
        assert (await (await session.think("lookup")).wait()).text == 'Got {"id":"7"}'
        call = (await session.get_history())[1].tool
    ((context, session_id),) = contexts
    assert (session_id, context.metadata) == (session.id, {"customer": 7})
    assert (context.idempotency_key, context.workspace) == (call.call_id, None)


async def test_a_slow_sync_tool_stalls_no_audio_and_its_time_out_goes_to_the_model(way):
    release = threading.Event()

    @tool(timeout=0.3)
    def lookup(ticket_id: int):
        release.wait(30)
        return "found late"

    async with way.session(way.agent(tools=[lookup])) as session, caller_for(session) as caller:
        reply = await (await session.think("lookup")).wait()
        assert "timed out" in reply.text and caller.heard.duration_ms > 0
        news = session.events()
        release.set()
        assert (await next_of(news, "tool.finished")).result == "found late"


async def test_a_tool_can_hang_up(way):
    def lookup(ticket_id: int, ctx: ToolContext):
        ctx.session.stop()
        return "bye"

    async with way.session(way.agent(tools=[lookup])) as session:
        news = session.events()
        await session.think("lookup")
        statuses = [event.status async for event in news if event.type == "session.status"]
    assert statuses == ["stopping", "stopped"]
    assert pairs(await session.get_history())[1] == ("tool", "bye")


async def test_hooks_handlers_and_iteration_get_typed_events(way):
    got = []

    class Hook:
        def register_hooks(self, registry):
            registry.add_callback(events.UserSaid, lambda event: got.append(event.text))
            registry.add_callback(events.TurnEnded, self.ended)
            registry.add_callback(events.TurnStarted, lambda event: 1 / 0)
            registry.add_callback(events.IncomingCall, lambda call: call.labels.update(by="hook"))

        async def ended(self, event):
            got.append(event.outcome)

    async with way.session(way.agent(hooks=[Hook()])) as session:
        session.on("reply.ended", got.append)
        session.off("reply.ended", got.append)
        with pytest.raises(ValueError, match="Did you mean 'stopped'"):
            session.on("stoped", print)
        news = session.events()
        await (await session.think("Hi")).wait()
    assert got == ["Hi", "ok"] and (await session.get_info()).labels == {"by": "hook"}
    assert events.AgentSaid in [type(event) async for event in news]


async def test_turns_say_why_they_started_and_ended_and_come_in_pages(way):
    async with way.session(way.agent(greeting="Hello.")) as session, caller_for(session) as caller:
        await caller.next("turn.ended")
        await caller.say()
        await caller.next("turn.ended")
        await session.think("slowly")
        await (await session.say("Never mind.")).wait()
    turns = await session.get_all_turns()
    assert [(turn.cause, turn.outcome, turn.reason) for turn in turns] == [
        ("greeting", "ok", None),
        ("voice", "ok", None),
        ("text", "interrupted", "say"),
        ("say", "ok", None),
    ]
    assert turns[1].latency_ms and set(turns[1].stages_ms) == {"listen", "think", "clause", "speak"}
    page = await session.get_turns(page_index=2, page_size=3)
    assert (page, page.total_pages, page.is_last_page) == (turns[3:], 2, True)
    assert page.turns == turns[3:]


async def test_list_get_and_attach(way):
    labels = {"run": uuid.uuid4().hex}
    async with way.session(labels=labels) as old:
        await old.keep_alive()
    async with way.session() as session:
        await session.update(labels=labels)
        first = await way.sessions.list(labels=labels, limit=1)
        second = await way.sessions.list(labels=labels, limit=1, cursor=first.next_cursor)
        assert [s.id for s in first + second] == [session.id, old.id] and not second.next_cursor
        assert [s.id for s in await way.sessions.list(labels=labels, status="stopped")] == [old.id]

        other = await way.sessions.attach(session.id)
        assert (other.status, (await (await other.think("Hi")).wait()).text) == (
            "running",
            "Got Hi",
        )
        await other.detach()
        assert (await way.sessions.get(session.id)).status == "running"


async def test_a_stop_during_the_start_is_not_lost(client):
    session, seen = Agent(client).create_async_session(), []
    for name in ("started", "stopped"):
        session.on(name, lambda _, name=name: seen.append(name))
    starting = asyncio.create_task(session.start())
    await asyncio.sleep(0)
    await session.stop()
    await starting
    assert (await session.get_info()).status == "stopped" and seen == ["started", "stopped"]


async def test_a_cancelled_start_leaves_a_stopped_session(client):
    session = Agent(client).create_async_session()
    starting = asyncio.create_task(session.start())
    await asyncio.sleep(0)
    starting.cancel()
    await asyncio.wait([starting])
    assert starting.cancelled() and (await session.get_info()).status == "stopped"


async def test_started_comes_first_and_stop_waits_for_queued_handlers(way):
    session, seen = way.session(way.agent(greeting="Hi.", text_only=True)), []

    async def slow(event):
        await asyncio.sleep(0.02)
        seen.append(event["agent_id"] if isinstance(event, dict) else event.turn)

    session.on("started", slow)
    session.on("turn.ended", slow)
    async with session:
        for _ in range(3):
            await (await session.say("Again.", priority="APPEND")).wait()
    assert seen == [session.id, 1, 2, 3, 4]


async def test_an_error_handler_whose_own_call_fails_is_not_called_again(client):
    session, errors = Agent(client).create_async_session(), []

    async def look(error):
        errors.append(error)
        await session.get_info()

    session.on("error", look)
    async with session:
        await client.async_sessions.delete(session.id)
        with pytest.raises(NotFound):
            await session.get_history()
    assert len(errors) == 1


async def test_start_takes_a_detached_session_up_again(way):
    async with way.session() as session:
        await session.detach()
        await session.start()
        assert (await (await session.think("Hi")).wait()).text == "Got Hi"
