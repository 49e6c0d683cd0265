"""Isolated computers: the keeper and launchers outside, the services, and the daemon inside."""
