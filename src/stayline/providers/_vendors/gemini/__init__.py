"""Google's Gemini API."""

from stayline.providers._vendors.gemini.think import GeminiThink

__all__ = ["GeminiThink"]
