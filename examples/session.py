"""A session from start to stop, with a tool. With no vendors' keys, local models stand in."""

from stayline import Agent, DeepgramSTT, ElevenLabsTTS, OpenAI, Stayline, ToolContext, tool


@tool
async def lookup_ticket(ticket_id: str, ctx: ToolContext) -> dict[str, str]:
    """Fetch a ticket by id."""
    return {"id": ticket_id, "status": "resolved", "customer": ctx.metadata["customer"]}


client = Stayline()  # Embedded. For a server: Stayline(url, api_key=...)
agent = (
    Agent(client=client, instructions="Be concise.", tools=[lookup_ticket])
    .with_stt(DeepgramSTT(model="nova-3"))
    .with_llm(OpenAI(model="gpt-4o-mini"))
    .with_tts(ElevenLabsTTS(voice_id="21m00Tcm4TlvDq8ikWAM"))
)

with agent.create_session(name="demo", metadata={"customer": "7"}) as session:
    session.say("Important message", priority="INTERRUPT", interruptable=False)
    session.think("What is the status of ticket 4172?").wait()

for message in session.get_history():
    print(f"{message.role}: {message.content}")
