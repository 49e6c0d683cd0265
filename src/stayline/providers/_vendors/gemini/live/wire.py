"""What the server sends."""

import re
from base64 import urlsafe_b64decode

from pydantic import Field

from stayline.audio.pcm import Audio
from stayline.providers._vendors.gemini.wire import Function, Wire


class Blob(Wire):
    data: str = ""
    mime_type: str = "audio/pcm"

    def audio(self) -> Audio | None:
        """It may begin or end in the middle of a sample."""
        if not self.mime_type.startswith("audio/"):
            return None
        pcm = urlsafe_b64decode(self.data + "==")  # This decoder takes both alphabets.
        rate = re.search(r"rate=([1-9]\d{3,4})\b", self.mime_type)
        return Audio(pcm, int(rate[1]) if rate else 24_000) if pcm else None


class _Part(Wire):
    inline_data: Blob | None = None


class _Turn(Wire):
    parts: list[_Part] = Field(default_factory=list)


class _Transcript(Wire):
    text: str = ""


class Content(Wire):
    model_turn: _Turn = Field(default_factory=_Turn)
    input_transcription: _Transcript = _Transcript()
    output_transcription: _Transcript = _Transcript()
    interrupted: bool = False
    generation_complete: bool = False
    turn_complete: bool = False
    turn_complete_reason: str = ""
    interaction_status: str = ""


class _Calls(Wire):
    function_calls: list[Function] = Field(default_factory=list)


class _Cancellation(Wire):
    ids: list[str] = Field(default_factory=list)


class _GoAway(Wire):
    time_left: str = Field(default="0s", pattern=r"^-?\d+(\.\d+)?s$")


class _Resumption(Wire):
    new_handle: str = ""
    resumable: bool = False


class _Usage(Wire):
    prompt_token_count: int = 0
    tool_use_prompt_token_count: int = 0
    response_token_count: int = 0
    thoughts_token_count: int = 0


class ServerMessage(Wire):
    setup_complete: dict[str, object] | None = None
    server_content: Content | None = None
    tool_call: _Calls | None = None
    tool_call_cancellation: _Cancellation | None = None
    go_away: _GoAway | None = None
    session_resumption_update: _Resumption | None = None
    usage_metadata: _Usage | None = None
