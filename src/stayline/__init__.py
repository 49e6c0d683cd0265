"""Live voice agents whose conversations outlive every connection and process."""
