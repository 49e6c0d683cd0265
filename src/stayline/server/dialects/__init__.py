"""Other vendors' APIs, translated onto the engine. They keep no state of their own."""
