"""Isolated computers: the manager and launchers outside, the services, and the daemon inside."""
