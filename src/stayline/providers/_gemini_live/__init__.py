"""Google's Gemini Live API."""

from stayline.providers._gemini_live.model import GeminiLiveModel

__all__ = ["GeminiLiveModel"]
