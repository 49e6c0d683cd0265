"""Other vendors' APIs, translated onto the engine. What outlives a request is the engine's."""
