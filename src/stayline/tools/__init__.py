"""Tool schemas and executors."""
