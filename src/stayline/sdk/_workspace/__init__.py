"""A session's workspace. Each module has one service, async and then sync."""
