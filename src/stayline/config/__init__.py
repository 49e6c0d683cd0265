"""The operator's settings, and the folder that holds a server's data."""
