"""Which node has a workspace, and how work reaches it from any worker."""
