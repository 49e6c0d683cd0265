"""Cartesia's text to speech."""
