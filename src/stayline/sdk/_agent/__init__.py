"""An agent's definition: its settings, providers, tools and hooks. It knows no session."""
