"""Real engines and reconnecting clients, on a simulated network, store and clock."""
