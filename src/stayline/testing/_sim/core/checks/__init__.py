"""The promises, checked from outside the core against what really happened."""
