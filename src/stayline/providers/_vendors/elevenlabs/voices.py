"""Picks a voice where none is named. The vendor has no voice that every account may use."""

from pydantic import ValidationError

from stayline.protocol.base import Output
from stayline.protocol.errors import ProviderError
from stayline.providers._interfaces.failures import KeyRejected, Outage
from stayline.providers._shared.http import Route

QUERY = "page_size=100&sort=created_at_unix&sort_direction=asc"  # A new voice changes no choice.
_MOST_BYTES = 8 << 20


class _Sharing(Output):
    status: str | None = None


class _Voice(Output):
    voice_id: str
    category: str | None = None
    is_legacy: bool | None = None
    sharing: _Sharing | None = None


class _Page(Output):
    voices: list[_Voice]


async def first_voice(route: Route) -> str:
    """Never a clone that the account made: that is a person's voice, and must be asked for."""
    try:
        page = _Page.model_validate_json(body := await route.get(_MOST_BYTES))
    except ValidationError:
        raise route.outage("sent no list of voices", body, "Check base_url.") from None
    except ProviderError as error:
        if type(error) is Outage:
            raise
        kind = KeyRejected if isinstance(error, KeyRejected) else ProviderError
        raise kind(f"{error} If the key may not list voices, set voice_id.") from None
    voices = [voice for voice in page.voices if not voice.is_legacy]
    from_library = [v for v in voices if v.sharing and v.sharing.status == "copied"]
    synthetic = [v for v in voices if v.category in ("premade", "generated")]
    # A free plan cannot speak with the library's voices, so they come last.
    for voice in (*(v for v in synthetic if v not in from_library), *from_library):
        return voice.voice_id
    advice = "Add one to My Voices at ElevenLabs, or set voice_id."
    raise route.error("lists no voice that can be the default", advice=advice)
