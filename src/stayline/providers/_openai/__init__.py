"""OpenAI's HTTP API, and the servers that imitate it, such as Ollama, vLLM and llama-server."""

from stayline.providers._openai.listen import OpenAIListen
from stayline.providers._openai.speak import OpenAISpeak
from stayline.providers._openai.think import OpenAIThink

__all__ = ["OpenAIListen", "OpenAISpeak", "OpenAIThink"]
