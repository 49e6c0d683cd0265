"""How an adapter passes on its vendor's own count of a request's tokens."""

from contextvars import ContextVar

counted: ContextVar[dict[str, int] | None] = ContextVar("counted", default=None)


def report(usage: object, *, read: tuple[str, ...], written: tuple[str, ...]) -> None:
    """Sums the vendor's fields of these names. A later report replaces an earlier one."""
    if isinstance(usage, dict) and (counts := counted.get()) is not None:
        for ours, theirs in (("input_tokens", read), ("output_tokens", written)):
            found = [n for name in theirs if isinstance(n := usage.get(name), int) and n > 0]
            if found:
                counts[ours] = sum(found)
