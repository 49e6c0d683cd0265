"""ElevenLabs' text to speech."""

from stayline.providers._vendors.elevenlabs.speak import ElevenLabsSpeak

__all__ = ["ElevenLabsSpeak"]
