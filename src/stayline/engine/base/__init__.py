"""What every part of the engine stands on: clocks, task groups, secrets and peer requests."""
