"""What is left for the caller, spaced as if nothing had been taken out of it."""

_CONTEXT = 40


class Shown:
    """Space waits for the next character, since a marker that goes may take it along."""

    def __init__(self) -> None:
        self._ready: list[str] = []
        self._spaces: list[list[str]] = [[]]  # Each removal starts another stretch.
        self._parts_words = False
        self._said = ""

    @property
    def begun(self) -> bool:
        return bool(self._said)

    @property
    def before(self) -> str:
        """The last few characters."""
        gap = " " if self._parts_words else ""
        return self._said + gap + "".join(self._spaces[-1][-_CONTEXT:] or self._spaces[0][-1:])

    def add(self, text: str) -> None:
        for piece in (text,) if text.isalpha() else text:
            if piece.isspace():
                self._spaces[-1].append(piece)
            else:
                said = self._space_before(piece[0]) + piece
                self._ready.append(said)
                self._said = (self._said + said)[-_CONTEXT:]
                self._spaces, self._parts_words = [[]], False

    def removed(self, *, inline: bool = False) -> None:
        """An inline marker may stand inside a word. Any other keeps two words apart."""
        self._spaces.append([])
        self._parts_words |= not inline

    def finish(self) -> None:
        if len(self._spaces) == 1:
            self._ready += self._spaces[0]

    def take(self) -> str:
        ready, self._ready = self._ready, []
        return "".join(ready)

    def _space_before(self, character: str) -> str:
        if len(self._spaces) == 1:
            return "".join(self._spaces[0])
        if not self._said or character in ".,;:!?)":
            return ""
        widest = max(self._spaces, key=lambda space: (space.count("\n"), bool(space)))
        spaced_script = max(self._said[-1], character) < "\u2e80"
        glued = self._parts_words and spaced_script and self._said[-1] not in "([¿¡"
        return "".join(widest) or (" " if glued else "")
