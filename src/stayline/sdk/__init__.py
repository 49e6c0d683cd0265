"""The client side: one implementation, over a channel to an embedded engine or a server."""
