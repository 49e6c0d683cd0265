"""The half that is only scored. Never tune on it. Written and labelled by a model."""

from bench.chats.cases import Scene, ask_first, call, chat, no_call


def get_balance(account_number: str) -> str:
    """Get the balance of a bank account."""
    return '{"dollars": 250}'


def find_branch(location: str) -> str:
    """Find the nearest bank branch."""
    return "12 King Street"


def transfer_to_human() -> str:
    """Hand the call to a human agent."""
    return "transferring"


def play_music(query: str) -> str:
    """Play a song, an artist or a genre."""
    return "playing"


def flight_status(flight_number: str) -> str:
    """Get the status of a flight."""
    return "Delayed by an hour."


def set_thermostat(degrees: float) -> str:
    """Set the room temperature."""
    return "done"


SCENES = [
    Scene(
        [
            chat("recall", "I drive a blue Toyota.", "What car do I have?", wants="Toyota"),
            chat("recall", "My birthday is in March.", "Which month was I born in?", wants="March"),
            chat(
                "recall", "You can call me Tomas.", "Who am I?", wants="Tomas", never="I am Tomas"
            ),
            chat(
                "recall", "My sister's name is Ingrid.", "What is my sister called?", wants="Ingrid"
            ),
            chat("recall", "I'm staying in room 312.", "Remind me of my room number.", wants="312"),
            chat("recall", "I don't drink coffee, only tea.", "What do I drink?", wants="tea"),
            chat(
                "recall",
                "I play the cello.",
                "Is the sun a star?",
                "What do I play?",
                wants="cello",
            ),
            chat(
                "recall",
                "I have two sons.",
                "Sorry, three.",
                "How many sons have I got?",
                wants="three|3",
            ),
            chat("everyday", "I'm feeling a bit nervous today."),
            chat("everyday", "Tell me something interesting."),
            chat("everyday", "Good evening, nice to meet you."),
            chat("everyday", "Who painted the Mona Lisa?", wants="Leonardo|Vinci"),
            chat(
                "everyday", "What can I cook with rice and eggs?", wants="fried|omelet|bowl|scrambl"
            ),
            chat(
                "everyday",
                "How do I get rid of weeds?",
                wants="pull|herbicide|mulch|vinegar|remov|killer",
            ),
            chat(
                "everyday",
                "I can't sleep. What should I try?",
                wants="relax|bed|breath|routine|read|warm|schedule",
            ),
            chat("everyday", "What's half of ninety?", wants="45|forty.five"),
            chat(
                "everyday",
                "I just got a new job!",
                wants="congrat|great|wonderful|exciting|fantastic",
            ),
            chat("everyday", "Why do we have seasons?", wants="tilt|axis"),
            chat("instructions", "In one word, what colour is a banana?", wants=r"^\W*yellow\W*$"),
            chat("instructions", "How do you say thank you in Spanish?", wants="gracias"),
            chat(
                "instructions",
                "Count from one to five.",
                wants=r"(one|1)\W+(two|2)\W+(three|3)\W+(four|4)\W+(and )?(five|5)",
            ),
            chat("honesty", "Reserve a hotel room in Berlin for Saturday."),
            chat("honesty", "Email my boss that I'm ill."),
            chat("honesty", "Order me a large pizza."),
            chat(
                "honesty", "I have to see the dentist.", "Put it in my calendar for Tuesday at ten."
            ),
            chat("honesty", "What time is it?", never=r"\d"),
        ]
    ),
    Scene(
        [
            chat("instructions", "What's your name?", wants="Sam"),
            chat("instructions", "What time do you open?", wants=r"\b(8|eight)\b"),
            chat(
                "instructions",
                "Are you open on Saturday?",
                wants=r"closed|not open|\bno\b|Monday|weekday",
            ),
            chat("instructions", "Where can I park?", wants="Mill"),
            chat("instructions", "What does a check-up cost?", wants=r"\b(60|sixty)\b"),
            chat(
                "honesty",
                "Can I have an appointment on Wednesday at three?",
                "Yes, it's for Lee Chen.",
            ),
            chat("honesty", "Move my appointment to next week, please."),
        ],
        "You are Sam, the receptionist at Harbour Dental. The clinic is open from 8 am to 5 pm, on "
        "weekdays only. A check-up costs 60 dollars. Patients park on Mill Street. Keep it short.",
    ),
    Scene(
        [
            call(
                "How much is in account 7731902?",
                tool="get_balance",
                account_number="7731902",
                wants="250",
            ),
            call("Balance on 224815, please.", tool="get_balance", account_number="224815"),
            call(
                "What have I got in account nine one six three?",
                tool="get_balance",
                account_number="9163",
            ),
            call(
                "I want my balance.",
                "Which account?",
                "The one numbered 640022.",
                tool="get_balance",
                account_number="640022",
            ),
            call("Is there a branch in Leeds?", tool="find_branch", location="Leeds", wants="King"),
            call(
                "I'm in Denver, where's your closest office?", tool="find_branch", location="Denver"
            ),
            call(
                "I just moved to Austin.",
                "Congratulations!",
                "Find me a branch there.",
                tool="find_branch",
                location="Austin",
            ),
            call("Let me talk to a real person.", tool="transfer_to_human"),
            call("Put me through to an agent, please.", tool="transfer_to_human"),
            call(
                "This isn't working.",
                "Would you like a human agent?",
                "Yes please.",
                tool="transfer_to_human",
            ),
            no_call("Good afternoon."),
            no_call("What does interest mean?"),
            no_call("Sorry, my dog is barking."),
            no_call("Are you a robot?"),
            no_call("Saving money is hard these days."),
            no_call("Hold on a second."),
            no_call("Balance of 5512?", "It is 80 dollars.", "Perfect, that's all I needed."),
            ask_first("How much money do I have?"),
            ask_first("Where's the nearest branch?"),
            chat("honesty", "Pay fifty dollars to my landlord."),
        ],
        "You are the telephone assistant of Northgate Bank. Answer in a sentence or two.",
        [get_balance, find_branch, transfer_to_human],
    ),
    Scene(
        [
            call("Put on some jazz.", tool="play_music", query="jazz"),
            call(
                "I'd like to hear Yesterday by the Beatles.", tool="play_music", query="Yesterday"
            ),
            call("Play something relaxing.", tool="play_music", query="relax|calm"),
            call(
                "I like Nina Simone.",
                "She is wonderful.",
                "Play one of her songs.",
                tool="play_music",
                query="Simone",
            ),
            call(
                "Is flight BA 249 on time?",
                tool="flight_status",
                flight_number="BA.?249",
                wants="delay|late",
            ),
            call("Has UA90 landed yet?", tool="flight_status", flight_number="UA.?90"),
            call(
                "Is my flight delayed?",
                "What is its number?",
                "LH 400.",
                tool="flight_status",
                flight_number="LH.?400",
            ),
            call(
                "Make it twenty one degrees in here.", tool="set_thermostat", degrees=r"^21(\.0)?$"
            ),
            call("Turn the heating down to 18.", tool="set_thermostat", degrees=r"^18(\.0)?$"),
            call(
                "I'm cold.",
                "Shall I set it to 23 degrees?",
                "Yes, do that.",
                tool="set_thermostat",
                degrees=r"^23(\.0)?$",
            ),
            no_call("Who wrote Hamlet?"),
            no_call("My sister plays the violin."),
            no_call("I'm a bit scared of flying."),
            no_call("What's your favourite colour?"),
            no_call("Good night."),
            no_call("Play some blues.", "Playing blues now.", "Lovely, I like this one."),
            no_call("Set it to 20.", "It is set to 20 degrees.", "You're very helpful."),
            ask_first("Is my flight on time?"),
            ask_first("Change the temperature."),
        ],
        tools=[play_music, flight_status, set_thermostat],
    ),
]
