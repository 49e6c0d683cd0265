"""The talk page, the console and the JavaScript client."""
