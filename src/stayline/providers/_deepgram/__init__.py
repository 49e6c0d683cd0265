"""Deepgram's recognisers, Nova and Flux, and its voices, Aura and Flux."""

from stayline.providers._deepgram.listen import DeepgramListen
from stayline.providers._deepgram.speak import DeepgramSpeak

__all__ = ["DeepgramListen", "DeepgramSpeak"]
