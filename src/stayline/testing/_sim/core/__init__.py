"""The core alone, with all that surrounds it played by a seeded random generator."""
