"""Bytes as text. Nothing is guessed or replaced: a file is in the encoding named, or refused."""

import codecs
from typing import BinaryIO

from .wire import Refusal

_LONGEST_BYTES = 4  # Of a character, and of a byte order mark.


def read(file: BinaryIO, path: str, encoding: str, offset: int, length: int) -> tuple[str, bool]:
    """The characters that end within this range, and whether the file goes on."""
    decoder = codecs.getincrementaldecoder(_known(encoding))("ignore")
    try:
        lead_in = max(offset // _LONGEST_BYTES - 1, 0) * _LONGEST_BYTES
        if lead_in:
            decoder.decode(file.read(_LONGEST_BYTES))  # The byte order.
            file.seek(lead_in)
        decoder.decode(file.read(offset - lead_in))
        decoder.errors = "strict"
        data, more = file.read(length), bool(file.read(1))
        text = decoder.decode(data, final=not more)
    except UnicodeError:
        raise _not_text(path, encoding) from None
    if "\0" in text:
        raise _not_text(path, encoding)
    return text, more


def encode(text: str, path: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        lacking = error.object[error.start]
        message = f"{encoding} has no {lacking!r}. Convert {path} to UTF-8 first, with iconv."
        raise Refusal("invalid_request", message) from None


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        message = f"encoding: there is no '{encoding}'. Give one such as utf-8, cp1252 or utf-16."
        raise Refusal("invalid_request", message) from None
    return encoding


def _not_text(path: str, encoding: str) -> Refusal:
    return Refusal(
        "invalid_request",
        f"{path} is not {encoding} text. Try again with its encoding. Excel saves CSV as "
        'encoding="cp1252" in western languages, and Unicode text as encoding="utf-16". '
        "A file that is no text, such as .xlsx, needs a program that can open it.",
    )
