"""A stand-in for OpenAI's Realtime API."""

from stayline.testing._openai_realtime.vendor import OpenAIRealtimeStandIn

__all__ = ["OpenAIRealtimeStandIn"]
