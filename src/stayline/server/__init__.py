"""HTTP and WebSocket in front of the engine, and the page that it serves."""
