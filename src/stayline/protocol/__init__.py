"""The typed wire format: agent specs, commands, events and errors."""
