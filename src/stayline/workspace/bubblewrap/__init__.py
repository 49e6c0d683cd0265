"""The default launcher: Linux namespaces by bubblewrap, limits by cgroups, a seccomp filter."""

from stayline.workspace.bubblewrap.launcher import Bubblewrap

__all__ = ["Bubblewrap"]
