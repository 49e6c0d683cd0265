"""What the adapters have in common: HTTP, sockets, errors and schemas."""
