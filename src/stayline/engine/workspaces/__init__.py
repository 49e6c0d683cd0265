"""Workspaces as sessions and clients use them: operations, leases, placement and tasks."""
