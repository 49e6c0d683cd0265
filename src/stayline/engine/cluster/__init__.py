"""Which worker has a session, and how requests and take-overs reach it."""
