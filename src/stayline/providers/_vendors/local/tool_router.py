"""Tools for a model whose chat template has none.

Shown a syntax for calls, a small model uses it in small talk, and stops using it once it has
answered in words. So the work is split. A separate short text, which the model continues, names the
tool that the user's last message needs. The arguments are then written under the tool's schema. The
conversation itself holds only words, so the model has no call to imitate aloud.
"""

import json
from dataclasses import replace
from itertools import takewhile

from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.protocol.specs import ToolSpec

_RECENT, _LONGEST = 3, 300  # Messages, and the characters of each.
_TASK = """\
Label the user's last message with the action that it needs.

water_plant: Water a plant.
{tools}
chat: Anything else, such as greetings, remarks, thanks and other questions.

User: Hi, who is this?
Action: chat

User: My fern could do with a drink.
Action: water_plant

{examples}

User: How far away is the moon?
Action: chat

User: Water a plant.
Assistant: Which one?
User: The rose.
Action: water_plant

User: Water the ivy.
Assistant: Done.
User: Good, talk to you later.
Action: chat

User: What is the currency of Peru?
Action: chat

User: I bought a nice cactus last year.
Action: chat

"""


def question(prompt: Prompt) -> str:
    """The text that a tool's name continues. It leaves out requests that a tool has served."""
    tools = "\n".join(f"{tool.name}: {_summary(tool)}" for tool in prompt.tools)
    examples = "\n\n".join(f"User: {_summary(tool)}\nAction: {tool.name}" for tool in prompt.tools)
    recent = list(takewhile(lambda m: m.role != "tool", prompt.messages[: -_RECENT - 1 : -1]))
    lines = "".join(f"{m.role.title()}: {_one_line(m.content)}\n" for m in reversed(recent))
    return f"{_TASK.format(tools=tools, examples=examples)}{lines}Action:"


def in_words(prompt: Prompt) -> Prompt:
    """The same conversation, with its tools described and their results as notes."""
    messages = tuple(
        ChatMessage("user", _result(m.answers, m.content))
        if m.answers
        else replace(m, tool_calls=())
        for m in prompt.messages
        if m.content or not m.tool_calls
    )
    instructions = prompt.instructions
    if prompt.tools:
        instructions += "\n\nOn request, you can do these things:"
        instructions += "".join(f"\n- {_summary(tool)}" for tool in prompt.tools)
    return replace(prompt, instructions=instructions, messages=messages, tools=())


def for_arguments(prompt: Prompt, tool: ToolSpec) -> Prompt:
    parameters = json.dumps(tool.parameters["properties"], ensure_ascii=False)
    note = ChatMessage("user", f"[Write the JSON arguments for {tool.name}: {parameters}]")
    return in_words(replace(prompt, messages=(*prompt.messages, note)))


def _result(call: ToolCall, result: str) -> str:
    """Not in brackets, which the model would copy."""
    action = call.name.replace("_", " ")
    return f"\n\nResult of {action}: {result}\nTell me this result in one short, natural sentence."


def _summary(tool: ToolSpec) -> str:
    return _one_line(tool.description) or f"{tool.name.replace('_', ' ').capitalize()}."


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_LONGEST]
