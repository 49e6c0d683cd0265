"""Deepgram's recognisers, Nova and Flux, and its voices, Aura and Flux."""

from stayline.providers._vendors.deepgram.listen import DeepgramListen
from stayline.providers._vendors.deepgram.speak import DeepgramSpeak

__all__ = ["DeepgramListen", "DeepgramSpeak"]
