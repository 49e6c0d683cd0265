"""Anthropic's Messages API."""

from stayline.providers._vendors.anthropic.think import AnthropicThink

__all__ = ["AnthropicThink"]
