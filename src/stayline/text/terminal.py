"""What callers and models say must not steer a terminal."""


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
