"""A scripted call to the user's own agent, from a plain test."""

from stayline.testing._rehearsal.rehearsal import Rehearsal

__all__ = ["Rehearsal"]
