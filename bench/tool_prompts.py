"""Prompts for `bench.tool_calls`, written and labelled by a model.

A prompt is the user's words, or a tuple of both sides' in turn. Never tune on `HELD_OUT`.
"""

from dataclasses import dataclass

from stayline.protocol.specs import ToolSpec

Said = str | tuple[str, ...]


@dataclass(frozen=True)
class Scene:
    tools: tuple[ToolSpec, ...]
    calls: dict[str, list[Said]]  # By the tool that they need.
    chat: list[Said]
    incomplete: list[Said]  # They lack a required argument, so the agent should ask.


def tool(name: str, description: str, /, **types: str) -> ToolSpec:
    properties = {key: {"type": kind} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return ToolSpec(name=name, description=description, parameters=parameters)


TUNING = [
    Scene(
        (
            tool("get_weather", "Get the current weather in a city.", city="string"),
            tool("lookup_order", "Look up the status of an order.", order_id="string"),
            tool("set_timer", "Start a countdown timer.", minutes="integer"),
        ),
        {
            "get_weather": [
                "What's the weather in Oslo?",
                "Is it raining in Lisbon right now?",
                "Do I need a coat in Chicago today?",
                "¿Qué tiempo hace en Londres?",
                ("What's the weather like?", "In which city?", "Madrid."),
            ],
            "lookup_order": [
                "Where is order 58213?",
                "Check on order A 77 B for me.",
                "My order number is four four two one, has it shipped?",
                ("Where is my parcel?", "What is the order number?", "It's 90 417."),
            ],
            "set_timer": [
                "Set a timer for ten minutes.",
                "Give me half an hour on the clock.",
                ("Hi.", "Hello! How can I help?", "Start a 3 minute countdown."),
            ],
        },
        [
            "Hello, how are you?",
            "I had a long day.",
            "What is the capital of France?",
            "Tell me a joke.",
            "What can you do?",
            "I love rainy days.",
            "How many minutes are in an hour?",
            "Hola, buenos días.",
            ("What's the weather in Rome?", "It is sunny in Rome.", "Great, thanks."),
            ("Where is order 112?", "It arrives on Friday.", "Okay, goodbye."),
        ],
        ["Where is my order?", "What's the weather like?", "Has my package shipped yet?"],
    ),
    Scene(
        (
            tool("shell", "Run a shell command and return its output.", command="string"),
            tool("send_email", "Send an email.", to_address="string", body="string"),
        ),
        {
            "shell": [
                "Run the hostname command.",
                "List the files in this folder.",
                "How much disk space is free?",
                "Make a directory called reports.",
                ("Are you there?", "Yes, I am.", "Show me the running processes."),
            ],
            "send_email": [
                "Email ana@example.com that I am running late.",
                "Send a thank you note to tom at example dot org.",
                ("Email my boss that I'm ill.", "What is the address?", "kim@example.net"),
            ],
        },
        [
            "Who are you?",
            "What is Linux?",
            "I get too many emails.",
            "Never mind.",
            "Can you hear me?",
            "What is two plus two?",
            ("Run uptime.", "It has been up for three days.", "That's good to know."),
        ],
        ["Send an email saying I'll be late."],
    ),
]

HELD_OUT = [
    Scene(
        (
            tool("get_balance", "Get the balance of a bank account.", account_number="string"),
            tool("find_branch", "Find the nearest bank branch.", location="string"),
            tool("transfer_to_human", "Hand the call to a human agent."),
        ),
        {
            "get_balance": [
                "How much is in account 7731902?",
                "Balance on 22 48 15, please.",
                "Could you tell me what I've got in account nine one six three?",
                ("I want my balance.", "Which account?", "The one numbered 640022."),
            ],
            "find_branch": [
                "Is there a branch in Leeds?",
                "I'm in Denver, where's your closest office?",
                "Busco una sucursal en Sevilla.",
                ("I just moved to Austin.", "Congratulations!", "Find me a branch there."),
            ],
            "transfer_to_human": [
                "Let me talk to a real person.",
                "Put me through to an agent, please.",
                ("This isn't working.", "Would you like a human agent?", "Yes please."),
            ],
        },
        [
            "Good afternoon.",
            "What does interest mean?",
            "Sorry, my dog is barking.",
            "Are you a robot?",
            "Saving money is hard these days.",
            "Hold on a second.",
            "Muchas gracias, muy amable.",
            ("Balance of 5512?", "It is 80 dollars.", "Perfect, that's all I needed."),
            ("Any branch in York?", "Yes, on King Street.", "Could you say that again?"),
        ],
        ["How much money do I have?", "Where's the nearest branch?"],
    ),
    Scene(
        (
            tool("run_python", "Run Python code and return what it prints.", code="string"),
            tool("play_music", "Play a song, an artist or a genre.", query="string"),
            tool("flight_status", "Get the status of a flight.", flight_number="string"),
            tool("set_thermostat", "Set the room temperature.", degrees="number"),
        ),
        {
            "run_python": [
                "Use Python to add up the numbers from one to a hundred.",
                "Run some code that prints today's date.",
                "Execute a script to reverse the word banana.",
            ],
            "play_music": [
                "Put on some jazz.",
                "I'd like to hear Yesterday by the Beatles.",
                "Play something relaxing.",
                ("I like Nina Simone.", "She is wonderful.", "Play one of her songs."),
            ],
            "flight_status": [
                "Is flight BA 249 on time?",
                "Has UA90 landed yet?",
                ("Is my flight delayed?", "What is its number?", "LH 400."),
            ],
            "set_thermostat": [
                "Make it twenty one degrees in here.",
                "Turn the heating down to 18.",
                ("I'm cold.", "Shall I set it to 23 degrees?", "Yes, do that."),
            ],
        },
        [
            "Who wrote Hamlet?",
            "My sister plays the violin.",
            "I'm a bit scared of flying.",
            "Is Python hard to learn?",
            "What's your favourite colour?",
            "Give me a tip for sleeping better.",
            "Good night.",
            "Why is the sky blue?",
            ("Play some blues.", "Playing blues now.", "Lovely, I like this one."),
            ("Set it to 20.", "It is set to 20 degrees.", "You're very helpful."),
        ],
        ["Is my flight on time?", "Change the temperature.", "When does my plane leave?"],
    ),
]
