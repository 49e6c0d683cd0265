"""Anthropic's Messages API."""

from stayline.providers._anthropic.think import AnthropicThink

__all__ = ["AnthropicThink"]
