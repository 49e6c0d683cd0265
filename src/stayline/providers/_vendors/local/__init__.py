"""Models that run on this machine. Their runtimes are imported only when a model is used."""
