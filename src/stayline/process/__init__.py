"""Child processes: none outlives its parent, and one that freezes is found out."""
