"""One running session: its core, its commands, its connections and its agent's resources."""
