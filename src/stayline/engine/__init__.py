"""Runs sessions: owns the clock and the media tick, and carries out the core's effects."""
