"""A speech-to-speech model, whose connection may be replaced at any moment."""
