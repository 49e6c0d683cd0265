"""A recogniser that answers a hum with its own prompt has heard nothing."""

import pytest

from stayline.providers import Prompt
from tests.contract.vendors import UTTERANCE

TERMS = ("cancel appointment", "Nguyen", "HMO")


@pytest.mark.parametrize("model", ["whisper-large-v3", "gpt-transcribe"])
@pytest.mark.parametrize(
    ("prompted", "unprompted", "heard"),
    [
        ("cancel appointment", "", ""),
        ("cancel appointment, Nguyen, HMO.", "Hmm.", ""),
        ("context: ### cancel appointment, Nguyen, HMO. ###", "", ""),
        ("HMO,", "Thank you.", ""),
        ("Nguyen", "Thanks for watching!", ""),
        ("Cancel appointment.", "Mm-hmm.", "Mm-hmm."),
        ("cancel appointment", "Keep it, please.", "Keep it, please."),
        ("Cancel appointment.", "Council appointment.", "Cancel appointment."),
        ("Nguyen.", "When?", "Nguyen."),
        ("HMO.", "H-M-O.", "HMO."),
        ("Please cancel appointment six.", None, "Please cancel appointment six."),
    ],
)
async def test_a_key_term_alone_is_heard_again_without_the_prompt(
    serve, connect, model, prompted, unprompted, heard
):
    server = serve(
        transcripts=lambda request: prompted if "HMO" in str(request.body) else unprompted
    )
    listen = connect("listen", server, model=model)
    await listen.open(Prompt("", keyterms=TERMS))
    assert await listen.transcribe(UTTERANCE, "en") == heard
    assert len(server.requests) == (1 if unprompted is None else 2)
