"""A session's life: its status, its time limits, its phone line and its model's connection."""
