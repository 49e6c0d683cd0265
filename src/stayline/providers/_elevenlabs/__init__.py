"""ElevenLabs' text to speech."""

from stayline.providers._elevenlabs.speak import ElevenLabsSpeak

__all__ = ["ElevenLabsSpeak"]
