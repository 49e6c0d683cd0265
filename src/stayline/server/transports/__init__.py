"""How a caller's audio and messages reach the server."""
