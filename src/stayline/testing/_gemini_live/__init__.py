"""A stand-in for the Gemini Live API."""

from stayline.testing._gemini_live.vendor import GeminiLiveStandIn

__all__ = ["GeminiLiveStandIn"]
