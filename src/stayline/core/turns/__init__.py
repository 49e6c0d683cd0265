"""Turn-taking: the user's turn, turn detection, barge-in, and the agent's replies."""
