"""The tools that the core itself carries out."""

from typing import Any

from stayline.protocol.specs import SessionSpec, ToolSpec

END_CALL = ToolSpec(
    name="end_call",
    description="Hang up. Call this with your goodbye, once the user has nothing more to ask.",
    executor="worker",
)
TRANSFER = "transfer_call"
_SUMMARY = "Who is calling and why, in a sentence or two. Only whoever answers hears it."


def offered(spec: SessionSpec) -> list[ToolSpec]:
    agent = spec.agent
    tools = [END_CALL] if agent.end_call else []
    if spec.phone and (listed := agent.transfers):
        choices = " ".join(
            f"{name}: {to.description}." for name, to in listed.items() if to.description
        )
        properties: dict[str, Any] = {"destination": {"type": "string", "enum": list(listed)}}
        if any(to.summary for to in listed.values()):
            properties["summary"] = {"type": "string", "description": _SUMMARY}
        transfer = ToolSpec(
            name=TRANSFER,
            description=f"Transfer the call to a person. {choices}".strip(),
            parameters={"type": "object", "properties": properties, "required": ["destination"]},
            executor="worker",
        )
        tools.append(transfer)
    return tools
