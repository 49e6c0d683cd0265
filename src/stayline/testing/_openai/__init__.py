"""A stand-in for OpenAI's language, transcription and speech routes."""

from stayline.testing._openai.vendor import OpenAIStandIn

__all__ = ["OpenAIStandIn"]
