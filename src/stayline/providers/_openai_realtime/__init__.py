"""OpenAI's Realtime API as a speech-to-speech model."""

from stayline.providers._openai_realtime.model import OpenAIRealtimeModel

__all__ = ["OpenAIRealtimeModel"]
