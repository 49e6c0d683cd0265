"""Google's Gemini API."""

from stayline.providers._gemini.think import GeminiThink

__all__ = ["GeminiThink"]
