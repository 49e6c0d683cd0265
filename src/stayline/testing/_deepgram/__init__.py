"""A stand-in for Deepgram's listen and speak routes."""

from stayline.testing._deepgram.server import DeepgramStandIn

__all__ = ["DeepgramStandIn"]
