"""Parts what a model wrote for the caller from its reasoning, its calls and its own markers."""
