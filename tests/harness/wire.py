"""The protocols' bytes, written apart from the product's codecs, for clients and peers that
misbehave."""

import json
import select
from pathlib import Path
from socket import socket
from typing import Sequence

from .host import Host

HELLO = b"\0\0\0\3\1\1\1"
GET_STATUS = b"\0\0\0\1\6"
COMMITTED, RESULT, FAILURE, NOTICE, STATUS_REPLY = range(32, 37)
MEMBERS = 42


def frame(body: bytes) -> bytes:
    return len(body).to_bytes(4, "big") + body


def number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def sized(data: bytes) -> bytes:
    """A string or a struct."""
    return number(len(data)) + data


def join_mesh(job: bytes, rank: int, size: int, ticket: int = 1, rest: bytes = b"") -> bytes:
    """A job whose root is the local daemon. `rest` is the member's further fields."""
    member = sized(job) + number(rank) + number(size) + sized(b"\0\0") + b"\0" + sized(b"\0\0")
    return frame(b"\2" + sized(member + rest) + number(ticket))


def call_exchange(data: bytes, kind: int = 1, timeout_ms: int = 60_000) -> bytes:
    part = b"\0" + number(kind) + sized(data)
    return frame(b"\4\0" + number(timeout_ms) + b"\0\0\1" + sized(part))


def mesh_hello(oldest: int, newest: int, daemon_id: int = 77) -> bytes:
    daemon = number(daemon_id) + sized(b"mock") + b"\0"
    versions = number(oldest) + number(newest)
    return frame(
        b"\1" + sized(b"rdma-rendezvous") + versions + sized(daemon) + b"\0" + sized(b"9.0")
    )


def read_exactly(connection: socket, count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        more = connection.recv(min(count - len(data), 1 << 20))
        assert more, f"the connection closed after {bytes(data[:200])!r}"
        data += more
    return bytes(data)


def read_frame(connection: socket) -> bytes:
    """The body."""
    return read_exactly(connection, int.from_bytes(read_exactly(connection, 4), "big"))


def read_outcome(connection: socket) -> bytes:
    """The next message from the local daemon that ends a request."""
    while (body := read_frame(connection))[0] in (COMMITTED, NOTICE, MEMBERS):
        pass
    return body


def read_until_closed(connection: socket) -> bytes:
    data = bytearray()
    try:
        while more := connection.recv(1 << 16):
            data += more
    except ConnectionResetError:
        pass
    return bytes(data)


def send_what_fits(connection: socket, data: bytes, stall: float = 1.0) -> int:
    """Sends until the other side closes, or takes nothing for `stall` seconds."""
    timeout = connection.gettimeout()
    connection.settimeout(stall)
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[connection.send(rest):]
    except (ConnectionError, TimeoutError):
        pass
    connection.settimeout(timeout)
    return len(data) - len(rest)


def stays_quiet(connection: socket, seconds: float) -> bool:
    """For what must not happen, which no condition can wait for."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return not poll.poll(seconds * 1000)


def network_file(hosts: Sequence[Host], first_port: int = 10000) -> Path:
    """Rank r is on hosts[r], at port first_port + r. The file lists them backwards."""
    entries = [
        {"hostname": host.name, "port": first_port + rank, "ibdev": "mlx5_0", "rankid": rank}
        for rank, host in enumerate(hosts)
    ]
    path = hosts[0].cluster.folder / f"network-{first_port}.json"
    path.write_text(json.dumps({"hosts": entries[::-1]}))
    return path
