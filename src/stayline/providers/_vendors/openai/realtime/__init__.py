"""OpenAI's Realtime API as a speech-to-speech model."""

from stayline.providers._vendors.openai.realtime.model import OpenAIRealtimeModel

__all__ = ["OpenAIRealtimeModel"]
