"""WebSockets, and the native protocol on them."""
