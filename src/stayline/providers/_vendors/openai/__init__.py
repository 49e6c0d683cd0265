"""OpenAI's HTTP API, and the servers that imitate it, such as Ollama, vLLM and llama-server."""

from stayline.providers._vendors.openai.listen import OpenAIListen
from stayline.providers._vendors.openai.speak import OpenAISpeak
from stayline.providers._vendors.openai.think import OpenAIThink

__all__ = ["OpenAIListen", "OpenAISpeak", "OpenAIThink"]
