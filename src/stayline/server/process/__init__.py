"""The server as a process: starting, stopping, and supervising workers."""
