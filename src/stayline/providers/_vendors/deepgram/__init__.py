"""Deepgram's recognisers, Nova and Flux, and its voices, Aura and Flux."""
