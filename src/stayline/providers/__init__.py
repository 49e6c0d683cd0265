"""One small adapter for each vendor and role. To write your own, subclass one of these."""

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Image, Prompt, ToolCall
from stayline.providers._interfaces.failures import ContextTooLong
from stayline.providers._interfaces.stages import Listen, Speak, Think, Transcript, WordEnd

__all__ = [
    "Audio",
    "ChatMessage",
    "ContextTooLong",
    "Image",
    "Listen",
    "Prompt",
    "ProviderError",
    "Speak",
    "Think",
    "ToolCall",
    "Transcript",
    "WordEnd",
]
