"""Google's Gemini Live API."""

from stayline.providers._vendors.gemini.live.model import GeminiLiveModel

__all__ = ["GeminiLiveModel"]
