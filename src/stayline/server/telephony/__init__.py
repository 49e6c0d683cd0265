"""Phone calls, through a carrier."""
