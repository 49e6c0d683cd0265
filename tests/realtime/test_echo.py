from stayline.audio.pcm import Audio
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.realtime import UserWords
from stayline.testing import tone
from tests.realtime.openai_wire import checked
from tests.realtime.test_openai_connection import connect, until  # noqa: F401


async def test_a_transcript_that_recites_the_key_terms_is_dropped(connect):  # noqa: F811
    with checked(transcripts=["cancel appointment, refill", "Refill."]) as vendor:
        connection = await connect(vendor, Prompt("", keyterms=("cancel appointment", "refill")))
        for _ in range(2):
            connection.hear(tone(200))
            for _ in range(10):
                connection.hear(Audio(bytes(32 * 100), 16_000))
        assert (await until(connection, UserWords)).text == " Refill."
