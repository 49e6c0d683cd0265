"""Where a file's audio really ends. Decoders stop without a word at a join, or a wrong size."""

import re
from itertools import pairwise
from typing import Literal

_WAV_OR_AIFF = re.compile(rb"RIF[FX]....WAVE|FORM....AIF[FC]", re.DOTALL)
_OGG_PAGE, _FIRST_OGG_PAGE = b"OggS\0", b"OggS\0\2"
_OTHER_START = re.compile(
    rb"\0\0\0.ftyp|caff\0\x01\0\0desc|\x30\x26\xb2\x75\x8e\x66\xcf\x11"  # MP4, CAF, WMA.
    rb"|\x1a\x45\xdf\xa3.{1,8}\x42\x86",  # WebM.
    re.DOTALL,
)
_ID3_TAG = re.compile(rb"ID3[\2-\4]\0[\0\x10\x20\x40\x80\xc0]([\0-\x7f]{4})")
_UNKNOWN_SIZE = 0x7E00_0000  # A program that writes to a pipe claims 2 GB or so, or 4.
_SLACK_BYTES = 1_024


class Damaged(Exception):
    """Its text says how."""


def files_in(data: bytes) -> list[bytes]:
    """The files that were joined end to end to make this one. Usually that is itself."""
    if data.startswith((b"ID3", b"\xff")):  # MP3 and AAC frames simply follow one another.
        return [_without_tags(data)]
    if data.startswith(_OGG_PAGE):
        return list(map(_whole_ogg, _cut(data, _ogg_starts(data))))
    for start in _WAV_OR_AIFF, _OTHER_START:
        if start.match(data):
            return _cut(data, [found.start() for found in start.finditer(data)])
    return [data]


def is_wav_or_aiff(file: bytes) -> bool:
    return bool(_WAV_OR_AIFF.match(file))


def with_true_size(file: bytes) -> bytes:
    """A recorder that was cut off, or wrote to a pipe, never put the size in its WAV or AIFF."""
    order: Literal["little", "big"] = "little" if file.startswith(b"RIFF") else "big"

    def end_of(chunk: int) -> int:
        size = int.from_bytes(file[chunk + 4 : chunk + 8], order)
        return chunk + 8 + size + size % 2

    at = 12
    while not file.startswith((b"data", b"SSND"), at):
        if (at := end_of(at)) + 8 > len(file):
            return file
    start, end = at + 8, end_of(at)
    if start < end < _UNKNOWN_SIZE:
        if end > len(file) + _SLACK_BYTES:
            raise Damaged(f"{len(file) - start:,} of its {end - start:,} bytes of audio are there")
        has_chunk = re.match(rb"\w[ -~]{3}", file[end : end + 4]) and end_of(end) <= len(file)
        if end + _SLACK_BYTES > len(file) or has_chunk or _ID3_TAG.match(file, end):
            return file
    return file[: at + 4] + (len(file) - start).to_bytes(4, order) + file[start:]


def _cut(data: bytes, starts: list[int]) -> list[bytes]:
    return [data[start:end] for start, end in pairwise([0, *filter(None, starts), len(data)])]


def _without_tags(data: bytes) -> bytes:
    """A decoder takes the tag of a second file, and its cover picture, for broken frames."""
    kept, at = [], 0
    while tag := _ID3_TAG.search(data, at):
        kept.append(data[at : tag.start()])
        at = tag.end() + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[1])))
    if at > len(data):
        raise Damaged("it ends in the middle of a tag")
    return b"".join([*kept, data[at:]])


def _ogg_starts(data: bytes) -> list[int]:
    """A file starts with the first page of each of its streams."""
    pages = [found.start() for found in re.finditer(_OGG_PAGE, data)]
    firsts = {at for at in pages if data.startswith(_FIRST_OGG_PAGE, at)}
    return [at for before, at in pairwise(pages) if at in firsts and before not in firsts]


def _whole_ogg(file: bytes) -> bytes:
    """Ogg states no length. A page has 27 bytes of header, and then its segments' sizes."""
    page = file[file.rfind(_OGG_PAGE) :]
    if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
        raise Damaged("it ends in the middle of a page")
    return file
