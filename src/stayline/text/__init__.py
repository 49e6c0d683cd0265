"""Streaming clause splitting, and making text fit to speak. Pure."""
