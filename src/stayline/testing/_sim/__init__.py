"""Runs the real core through seeded interleavings of speech, tools and faults."""
