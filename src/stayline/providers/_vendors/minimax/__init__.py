"""MiniMax has no adapter. Presets name it, and a local voice may stand in."""
