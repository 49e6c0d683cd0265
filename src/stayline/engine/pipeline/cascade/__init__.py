"""Speech-to-text, a language model and text-to-speech, in turn."""
