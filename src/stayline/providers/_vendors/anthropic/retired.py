"""The shutdowns that Anthropic has announced. A test holds this to the pinned SDK."""

SHUTDOWNS = {"2027-01-22": "claude-opus-4-5"}
