"""The shortcut for usual frames must change nothing that a client can see."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from stayline.server.transports.websocket.sockets import Socket

HANDSHAKE = ClientProtocol(parse_uri("ws://127.0.0.1/")).connect().serialize()


class Peer:
    """Both the transport and the handler of a socket."""

    def __init__(self):
        self.seen, self.closed, self.paused = [], False, False

    def write(self, data):
        self.seen.append(("sent", bytes(data).partition(b"\r\n")[0]))

    def on_text(self, data):
        self.seen.append(("text", data))

    def on_binary(self, data):
        self.seen.append(("binary", data))

    def close(self):
        self.closed = True

    def pause_reading(self):
        self.paused = True

    def resume_reading(self):
        self.paused = False

    def is_closing(self):
        return self.closed

    def get_write_buffer_size(self):
        return 0

    def on_close(self):
        pass

    abort = close


async def seen(reads, *, shortcut):
    peer = Peer()
    socket = Socket(lambda *_: peer)
    socket.connection_made(peer)
    socket.data_received(HANDSHAKE)
    for data in reads:
        (socket.data_received if shortcut else socket._parse)(data)
        while peer.paused and not peer.closed:  # noqa: ASYNC110
            await asyncio.sleep(0)
    socket.connection_lost(None)
    sent = [each for each in peer.seen if each[0] == "sent"]
    return [each for each in peer.seen if each[0] != "sent"], sent, peer.closed


@st.composite
def frames(draw):
    opcode = draw(st.sampled_from([*[Opcode.TEXT, Opcode.BINARY] * 3, *Opcode]))
    control = opcode in (Opcode.PING, Opcode.PONG, Opcode.CLOSE)
    size = 0 if opcode is Opcode.CLOSE else draw(st.sampled_from([0, 1, 125, 126, 640, 2**16]))
    data = (bytes(range(256)) * 256)[: min(size, 125) if control else size]
    final, masked = control or draw(st.integers(0, 5)) > 0, draw(st.integers(0, 30)) != 7
    return Frame(opcode, data, final).serialize(mask=masked)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(frames(), max_size=8),
    st.binary(max_size=12),
    st.lists(st.integers(1, 12) | st.integers(1, 1_500), max_size=12),
)
async def test_any_bytes_in_any_reads_fare_as_they_do_with_the_library_alone(sent, junk, sizes):
    rest, reads = b"".join(sent) + junk, []
    for size in (*sizes, len(rest)):
        if rest:
            reads.append(rest[:size])
            rest = rest[size:]
    reads.append(bytes(16))  # Completes a header that the junk began.
    assert await seen(reads, shortcut=True) == await seen(reads, shortcut=False)


async def test_audio_and_commands_arrive_in_order_around_a_ping():
    sent = [(Opcode.BINARY, bytes(640)), (Opcode.PING, b"hi"), (Opcode.TEXT, b"{}")]
    data = b"".join(Frame(*each).serialize(mask=True) for each in sent)
    messages, replies, closed = await seen([data], shortcut=True)
    assert messages == [("binary", bytes(640)), ("text", b"{}")]
    assert (replies[-1], closed) == (("sent", b"\x8a\x02hi"), False)
