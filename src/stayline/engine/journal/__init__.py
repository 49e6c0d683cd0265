"""A session's records in the store: written, masked, snapshotted, read and shown."""
