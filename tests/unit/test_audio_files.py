"""A file is read whole, as people's programs write it, or else is refused with the cause."""

import io
import subprocess
import sys
from functools import cache

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from stayline.audio.files import decode_audio, read_audio, wav_bytes
from stayline.protocol.errors import InvalidRequest
from stayline.testing import babble
from tests.programs import need

SPEECH = babble(3_000)
WAV = wav_bytes(SPEECH)
VBR = {"flags": "+qscale", "global_quality": "400"}
KINDS = {
    "m4a": ("ipod", "aac"),
    "aac": ("adts", "aac"),
    "webm": ("webm", "libopus"),
    "flac": ("flac", "flac"),
    "mp3": ("mp3", "libmp3lame"),
    "opus": ("ogg", "libopus"),
    "aiff": ("aiff", "pcm_s16be"),
    "wav": ("wav", "pcm_s16le"),
}
STREAMS = [(kind, piped) for kind in KINDS for piped in (False, True)]


class Pipe:
    """A program that writes to one cannot go back to fill in the length."""

    def __init__(self, file):
        self.write = file.write


@cache
def encoded(kind, piped=False, rate=48_000, layout="mono"):
    (container, codec), file = KINDS[kind], io.BytesIO()
    fragments = {"movflags": "empty_moov", "frag_duration": "1000000"}
    options = fragments if piped and kind == "m4a" else {}
    # A loud start makes a variable bit rate a poor guide to the length.
    samples = SPEECH.resampled(rate).floats()
    samples[: rate // 2] += np.random.default_rng(0).normal(0, 0.02, rate // 2)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(Pipe(file) if piped else file, "w", container, options) as output:
        stream = output.add_stream(codec, rate, VBR if kind == "mp3" else {}, layout=layout)
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def written(container, subtype, channels, rate):
    soundfile.write(file := io.BytesIO(), channels, rate, subtype, format=container)
    return file.getvalue()


def id3_tag(size):
    """As large as one with a cover picture, whose bytes can look like frames."""
    sevens = bytes(size >> shift & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\3\0\0" + sevens + np.random.default_rng(0).bytes(size)


def assert_is_the_speech(data, times=1):
    read, expected = decode_audio(data, "a").resampled(16_000).floats(), SPEECH.floats()
    assert abs(len(read) - times * len(expected)) < times * 1_600
    for part in np.array_split(read, times):
        match = np.correlate(np.pad(part, 1_600), expected[-16_000:])
        assert np.abs(match).max() > 0.65 * expected[-16_000:] @ expected[-16_000:]


@pytest.mark.parametrize(("kind", "piped"), STREAMS)
def test_files_are_read_whole(kind, piped):
    assert_is_the_speech(encoded(kind, piped))


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *(("WAV", s) for s in ("PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *((c, "PCM_24") for c in ("WAVEX", "RF64", "W64", "AIFF", "CAF", "AU", "NIST", "FLAC")),
        ("MP3", "MPEG_LAYER_III"),
        ("OGG", "VORBIS"),
    ],
)
def test_files_are_read_whatever_their_depth_or_name(tmp_path, container, subtype):
    samples = SPEECH.resampled(44_100).floats()
    data = written(container, subtype, np.column_stack([samples, samples]), 44_100)
    (tmp_path / "voice.txt").write_bytes(data)
    assert_is_the_speech(wav_bytes(read_audio(tmp_path / "voice.txt")))


@pytest.mark.parametrize("kind", ["wav", "aiff", "flac"])
def test_what_sox_writes_to_a_pipe_is_read(kind):
    raw = ["-t", "raw", "-r", "16000", "-e", "signed", "-b", "16", "-c", "1", "-"]
    done = subprocess.run([need("sox"), *raw, "-t", kind, "-"], input=SPEECH.pcm, stdout=-1)
    assert decode_audio(done.stdout, "a").pcm == SPEECH.pcm


@pytest.mark.parametrize(("kind", "piped"), STREAMS)
def test_joined_files_are_read_whole(kind, piped):
    assert_is_the_speech(encoded(kind, piped) * 2, times=2)


@pytest.mark.parametrize("kind", ["mp3", "opus", "wav"])
def test_joined_files_may_differ_in_rate_and_channels(kind):
    assert_is_the_speech(encoded(kind) + encoded(kind, rate=24_000, layout="stereo"), times=2)


def test_tags_are_not_audio():
    old_tag = b"TAG" + b" " * 125
    assert_is_the_speech((id3_tag(99_000) + encoded("mp3") + old_tag) * 2, times=2)
    assert_is_the_speech(encoded("mp3") + b"APETAGEX" + bytes(2_000))
    assert_is_the_speech(id3_tag(99) + encoded("flac") + old_tag)
    assert decode_audio(WAV + id3_tag(9_000), "a") == SPEECH


@pytest.mark.parametrize("other_channel", [0, -1])
@pytest.mark.parametrize("container", ["WAV", "FLAC"])
def test_a_silent_or_inverted_channel_does_not_hide_the_speech(container, other_channel):
    channels = np.column_stack([SPEECH.floats() * other_channel, SPEECH.floats()])
    assert_is_the_speech(written(container, "PCM_16", channels, 16_000))


@pytest.mark.parametrize(
    "data",
    [
        WAV[:36] + b"LIST\x05\0\0\0INFOx\0" + WAV[36:],
        WAV + b"LIST\0\x80\0\0" + bytes(0x8000),
        WAV[:40] + bytes(4) + WAV[44:],
        WAV[:40] + (32_000).to_bytes(4, "little") + WAV[44:],
        WAV[:-101],
    ],
    ids=["chunk before", "chunk after", "size left at zero", "size left behind", "a little short"],
)
def test_untidy_wav_files_are_read(data):
    assert_is_the_speech(data)


# Plain samples and MP3 frames that state no length are whole wherever they end.
@pytest.mark.parametrize("share", [0.3, 0.5, 0.8])
@pytest.mark.parametrize(
    ("kind", "piped"), [s for s in STREAMS if not (s[1] and s[0] in ("mp3", "aiff", "wav"))]
)
def test_a_file_that_was_cut_short_is_refused(kind, piped, share):
    data = encoded(kind, piped)
    with pytest.raises(InvalidRequest, match=r"^memo is damaged or cut short \(.+\)\. Export"):
        decode_audio(data[: int(len(data) * share)], "memo")


@pytest.mark.parametrize(("kind", "piped"), [s for s in STREAMS if s[0] not in ("aiff", "wav")])
def test_a_file_with_a_hole_in_it_is_refused(kind, piped):
    data = bytearray(encoded(kind, piped))
    data[len(data) // 2 : len(data) // 2 + 4_096] = bytes(4_096)
    with pytest.raises(InvalidRequest, match="damaged"):
        decode_audio(bytes(data), "a")


@settings(max_examples=200)
@given(st.sampled_from(STREAMS), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255))))
def test_no_header_is_more_than_a_refusal(stream, changes):
    data = bytearray(encoded(*stream, rate=16_000))
    for at, byte in changes:
        data[at] = byte
    try:
        assert decode_audio(bytes(data), "a").pcm
    except InvalidRequest as error:
        assert str(error).startswith("a ")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (WAV[:44], "cut short"),
        (WAV[:40] + bytes(4), "no audio"),
        (WAV[:20], "damaged"),
        (b"hello, world", "not an audio file"),
        (SPEECH.pcm, "raw samples"),
    ],
    ids=range(6),
)
def test_an_unreadable_file_names_the_cause(data, message):
    with pytest.raises(InvalidRequest, match=message):
        decode_audio(data, "a")


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(encoded("mp3"))
    with pytest.raises(InvalidRequest, match="not an audio file"):
        decode_audio(b"ffconcat version 1.0\nfile other.mp3\n", "a")


def test_ffmpeg_is_loaded_only_for_a_file_that_needs_it():
    code = """if True:
        import sys, stayline.cli, stayline.io
        from stayline.audio.files import decode_audio
        decode_audio(sys.stdin.buffer.read(), "a")
        assert "av" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], input=WAV, check=True)
