"""Workspaces as clients use them: operations, files, links and tasks."""
