"""One process that holds the local models for all of a supervisor's workers."""
