"""Formats, G.711, resampling, audio files and batched voice detection."""
