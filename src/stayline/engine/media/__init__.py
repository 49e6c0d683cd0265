"""The caller's audio in and the agent's audio out, on one tick for all calls."""
