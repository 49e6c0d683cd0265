"""The records, and the durable state that folding them gives."""
