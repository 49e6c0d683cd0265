"""OpenAI's HTTP API, and the servers that imitate it, such as Ollama, vLLM and llama-server."""
