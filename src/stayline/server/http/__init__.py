"""The native HTTP API, and what every route shares."""
