"""Groq's language models, which OpenAI's adapter serves."""
