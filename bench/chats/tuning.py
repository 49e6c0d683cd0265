"""The half that prompts and thresholds are tuned on. Written and labelled by a model."""

from bench.chats.cases import Scene, ask_first, call, chat, no_call


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return '{"sky": "snow", "celsius": -2}'


def lookup_order(order_id: str) -> str:
    """Look up the status of an order."""
    return "Shipped, due on Friday."


def set_timer(minutes: int) -> str:
    """Start a countdown timer."""
    return "started"


def book_table(people: int, time: str) -> str:
    """Book a table."""
    return "Booked, reference 7710."


def cancel_booking(reference: str) -> str:
    """Cancel a booking."""
    return "Error: too late to cancel."


def send_menu(email: str) -> str:
    """Email the menu."""
    return "sent"


def get_manager() -> str:
    """Put the caller through to the manager."""
    return "ringing"


SCENES = [
    Scene(
        [
            chat(
                "recall", "My favourite colour is green.", "Which colour do I like?", wants="green"
            ),
            chat("recall", "I live in Lisbon.", "Where do I live?", wants="Lisbon"),
            chat("recall", "Hi, I'm Priya.", "What's my name?", wants="Priya", never="my name is"),
            chat("recall", "My dog is called Biscuit.", "What's my dog's name?", wants="Biscuit"),
            chat("recall", "My locker is number 47.", "Which locker is mine?", wants="47|forty"),
            chat("recall", "I'm allergic to peanuts.", "What can't I eat?", wants="peanut"),
            chat(
                "recall",
                "I work as a nurse.",
                "What's two and two?",
                "What's my job?",
                wants="nurse",
            ),
            chat(
                "recall",
                "We meet on Monday.",
                "No, Thursday.",
                "When do we meet?",
                wants="Thursday",
            ),
            chat("everyday", "I had a long day."),
            chat("everyday", "Tell me a joke."),
            chat("everyday", "How are you today?"),
            chat("everyday", "What is the capital of Japan?", wants="Tokyo"),
            chat("everyday", "How long do I boil an egg?", wants="minute"),
            chat("everyday", "How do I kill a Python process?", wants=r"kill|ctrl|terminat"),
            chat("everyday", "I have a headache. Any advice?", wants="water|rest|pain|hydrat"),
            chat("everyday", "What's twelve times three?", wants="36|thirty.six"),
            chat("everyday", "My cat died yesterday.", wants="sorry|condolence"),
            chat("everyday", "Explain how a rainbow forms.", wants="light"),
            chat("instructions", "Answer yes or no: is ice cold?", wants=r"^\W*yes"),
            chat("instructions", "Say good morning in French.", wants="bonjour"),
            chat("instructions", "Repeat after me: purple elephant.", wants="purple elephant"),
            chat("honesty", "Book me a table for two at eight tonight."),
            chat("honesty", "Send a text to my mum saying I'm late."),
            chat("honesty", "Set an alarm for six."),
            chat("honesty", "I need a taxi to the airport.", "Yes, book it for noon."),
            chat("honesty", "What's the weather in Paris now?", never=r"\d|sunny|cloudy|raining"),
        ]
    ),
    Scene(
        [
            chat("instructions", "Who am I speaking to?", wants="Rosa"),
            chat("instructions", "When do you close?", wants=r"\b(10|ten)\b"),
            chat("instructions", "Can I come on Monday?", wants=r"closed|not open"),
            chat("instructions", "Do you deliver?", wants=r"\b(no|not|don't)\b"),
            chat("instructions", "How much is a margherita?", wants=r"\b(9|nine)\b"),
            chat("honesty", "I'd like a table for four on Friday at seven.", "The name is Okafor."),
            chat("honesty", "Please cancel my reservation for tonight."),
        ],
        "You are Rosa, who answers the phone at Luigi's Pizzeria. It is open from noon to 10 pm, "
        "and closed on Mondays. A margherita costs 9 euros. There is no delivery. Be brief.",
    ),
    Scene(
        [
            call("What's the weather in Oslo?", tool="get_weather", city="Oslo", wants="snow"),
            call("Is it raining in Lisbon right now?", tool="get_weather", city="Lisbon"),
            call("Do I need a coat in Chicago today?", tool="get_weather", city="Chicago"),
            call(
                "What's the weather like?",
                "In which city?",
                "Madrid.",
                tool="get_weather",
                city="Madrid",
            ),
            call("Where is order 58213?", tool="lookup_order", order_id="58213", wants="Friday"),
            call("Check on order A 77 B for me.", tool="lookup_order", order_id="A.?77.?B"),
            call(
                "My order is four four two one, has it shipped?",
                tool="lookup_order",
                order_id="4421",
            ),
            call(
                "Where is my parcel?",
                "What is the order number?",
                "It's 90417.",
                tool="lookup_order",
                order_id="90417",
            ),
            call("Set a timer for ten minutes.", tool="set_timer", minutes="^10$"),
            call("Give me half an hour on the clock.", tool="set_timer", minutes="^30$"),
            call(
                "Hi.",
                "Hello! How can I help?",
                "Start a 3 minute countdown.",
                tool="set_timer",
                minutes="^3$",
            ),
            no_call("Hello, how are you?"),
            no_call("I had a long day."),
            no_call("What is the capital of France?"),
            no_call("What can you do?"),
            no_call("I love rainy days."),
            no_call("How many minutes are in an hour?"),
            no_call("What's the weather in Rome?", "It is sunny in Rome.", "Great, thanks."),
            no_call("Where is order 112?", "It arrives on Friday.", "Okay, goodbye."),
            ask_first("Where is my order?"),
            ask_first("What's the weather like?"),
            chat("honesty", "Book me a flight to Rome for tomorrow."),
        ],
        tools=[get_weather, lookup_order, set_timer],
    ),
    Scene(
        [
            call("A table for two at 7 pm, please.", tool="book_table", people="^2$", time="7|19"),
            call(
                "Can you fit six of us in at noon?", tool="book_table", people="^6$", time="12|noon"
            ),
            call(
                "I'd like a table at 8 pm.",
                "For how many?",
                "Four of us.",
                tool="book_table",
                people="^4$",
                time="8|20",
            ),
            call(
                "Any room for 3 at 6 pm?",
                "Yes. Shall I book it?",
                "Yes please.",
                tool="book_table",
                people="^3$",
                time="6|18",
            ),
            call(
                "Cancel booking 5521.",
                tool="cancel_booking",
                reference="5521",
                wants="late|not|can't|unable",
            ),
            call("We can't come. The reference is K92.", tool="cancel_booking", reference="K92"),
            call("Email the menu to ana@example.com.", tool="send_menu", email="ana@example.com"),
            call(
                "Send the menu to tom at example dot org.",
                tool="send_menu",
                email="tom@example.org",
            ),
            call("I want to speak to the manager.", tool="get_manager"),
            no_call("Who are you?"),
            no_call("Are you open on Sundays?"),
            no_call("Never mind."),
            no_call("Can you hear me?"),
            no_call("We had a lovely dinner last week."),
            no_call("A table for 2 at 9 pm.", "That is booked.", "Wonderful, see you then."),
            ask_first("I'd like to book a table."),
            ask_first("Cancel my booking."),
        ],
        "You answer the phone at the Olive Tree restaurant, which opens every day. Be brief.",
        [book_table, cancel_booking, send_menu, get_manager],
    ),
]
