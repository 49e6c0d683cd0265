"""What a model is given of a tool's result."""

MAX_RESULT_CHARS = 32_000
FAILED = "The tool failed, for a reason that is in its log."


def cut(result: str, *, more: bool = False) -> str:
    """Says how long it was. With `more`, this is only its start. To cut again changes nothing."""
    if len(result) <= MAX_RESULT_CHARS and not more:
        return result
    note = f" [cut: {'over ' if more else ''}{len(result)} characters in all]"
    return result[: MAX_RESULT_CHARS - len(note)] + note
