"""The object that stands for one session, and what keeps it in step with the server."""
