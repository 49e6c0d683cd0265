"""A session's models: a cascade or a speech-to-speech model, each with fallback."""
