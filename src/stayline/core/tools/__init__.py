"""Tool calls, their approval, the built-in tools, and background tasks."""
