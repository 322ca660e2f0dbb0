"""Thousands of clients in one process, which speak version 1 of the local protocol as any user."""

import itertools
import os
import select
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from socket import AF_UNIX, SO_SNDBUF, SOL_SOCKET, socket
from typing import Callable, Iterable, Optional, Sequence

from .host import Host
from .waiting import PATIENCE
from .wire import COMMITTED, FAILURE, HELLO, NOTICE, frame, number, sized

BYTES, JSON = 0, 1
EXCHANGE, EACH, BARRIER = range(3)
ERRORS = {6: "too_large", 7: "timeout", 9: "peer_failed", 13: "limit", 18: "internal"}
LEAVE = frame(b"\5\0")
GET_METRICS = frame(b"\x08")

Place = tuple[str, int]

_tickets = itertools.count(1)


def host_list(places: Sequence[Place]) -> bytes:
    return number(len(places)) + b"".join(sized(sized(h.encode()) + number(p)) for h, p in places)


def join(job: object, rank: int, size: int, root: str = "", hosts: bytes = b"\0") -> bytes:
    """`hosts` is a host_list, which only improves error messages."""
    member = sized(str(job).encode()) + number(rank) + number(size)
    member += sized(sized(root.encode()) + b"\0") + b"\0" + sized(hosts + b"\0")
    return frame(b"\2" + sized(member) + number(next(_tickets)))


def join_pairwise(rank: int, hosts: bytes) -> bytes:
    return frame(b"\3" + sized(sized(b"file") + number(rank) + hosts + number(20)))


def call(
    operation: int, parts: Iterable[tuple[int, bytes]], kind: int = BYTES, timeout_ms: int = 600_000
) -> bytes:
    encoded = [sized(number(rank) + number(kind) + sized(data)) for rank, data in parts]
    head = b"\4" + number(operation) + number(timeout_ms) + b"\0\0" + number(len(encoded))
    return frame(b"".join([head, *encoded]))


def exchange(rank: int, data: bytes, kind: int = BYTES) -> list[bytes]:
    """In pieces, so that many ranks can share one copy of `data`."""
    part = number(rank) + number(kind) + number(len(data))
    head = b"\4\0" + number(600_000) + b"\0\0\1" + number(len(part) + len(data)) + part
    return [(len(head) + len(data)).to_bytes(4, "big") + head, data]


def probe(hosts: bytes, timeout_ms: int) -> bytes:
    return frame(b"\x09" + hosts + number(timeout_ms))


def get_peers(job: str) -> bytes:
    return frame(b"\7" + sized(job.encode()) + b"\0")


@dataclass
class Outcome:
    name: str  # "ok", "closed", or that of an error
    body: bytes = b""

    @staticmethod
    def of(body: bytes) -> "Outcome":
        if body[0] != FAILURE:
            return Outcome("ok", body)
        code = body[next(at for at in itertools.count(1) if body[at] < 0x80) + 1]
        return Outcome(ERRORS.get(code, f"error {code}"), body)


def connect_as(uid: int, host: Host) -> socket:
    connection = socket(AF_UNIX)
    before = os.geteuid()
    os.seteuid(uid)
    try:
        connection.connect(str(host.socket))
    finally:
        os.seteuid(before)
    return connection


class Client:
    """One connection. It sends and reads only while its crowd runs."""

    def __init__(self, crowd: "Crowd", connection: socket, reads: bool) -> None:
        self.crowd = crowd
        self.socket = connection
        self.reads = reads
        self.outcomes: list[Outcome] = []  # since the last `send`
        self.unsent: list[memoryview] = []
        self._received = bytearray()

    def send(self, *pieces: bytes) -> "Client":
        self.outcomes = []
        self.unsent += map(memoryview, filter(None, pieces))
        self.crowd.watch(self)
        return self

    @property
    def outcome(self) -> str:
        return self.outcomes[-1].name if self.outcomes else "waiting"

    def close(self) -> None:
        self.crowd.forget(self)
        self.socket.close()

    def write_some(self) -> None:
        try:
            while self.unsent:
                rest = self.unsent[0][self.socket.send(self.unsent[0]):]
                self.unsent[:1] = [rest] if rest else []
        except BlockingIOError:
            return
        except ConnectionError:
            self.unsent = []
        self.crowd.watch(self)

    def read_some(self) -> None:
        """A result that comes as a file is dropped unread."""
        more = b""
        with suppress(ConnectionError):
            more = self.socket.recv(1 << 18) if self.reads else b""
        if not more:
            self.outcomes = self.outcomes or [Outcome("closed")]
            self.unsent = []
            return self.crowd.forget(self)
        self._received += more
        while len(self._received) >= (end := 4 + int.from_bytes(self._received[:4], "big")):
            if self._received[4] not in (COMMITTED, NOTICE):
                self.outcomes.append(Outcome.of(bytes(self._received[4:min(end, 4096)])))
            del self._received[:end]


class Crowd:
    """The clients of one user."""

    def __init__(self, uid: int, patience: float = PATIENCE) -> None:
        self.uid = uid
        self.patience = patience
        self.clients: list[Client] = []
        self._watched: dict[int, Client] = {}
        self._poll = select.epoll()

    def connect(self, host: Host, *pieces: bytes, reads: bool = True) -> Client:
        connection = host.cluster.keep(connect_as(self.uid, host))
        connection.setblocking(False)
        connection.setsockopt(SOL_SOCKET, SO_SNDBUF, 1 << 20)
        self.clients.append(client := Client(self, connection, reads))
        self._watched[connection.fileno()] = client
        self._poll.register(connection, 0)
        client.send(HELLO, *pieces).write_some()  # a silent connection is soon dropped
        return client

    def watch(self, client: Client) -> None:
        if client.socket.fileno() in self._watched:
            reading = select.EPOLLIN if client.reads else 0
            self._poll.modify(client.socket, reading | (select.EPOLLOUT if client.unsent else 0))

    def forget(self, client: Client) -> None:
        if self._watched.pop(client.socket.fileno(), None):
            self._poll.unregister(client.socket)

    def step(self, patience: float = 0) -> bool:
        """Returns whether anything happened."""
        events = self._poll.poll(patience, 256)
        for descriptor, ready in events:
            if ready & select.EPOLLOUT:
                self._watched[descriptor].write_some()
            if ready & ~select.EPOLLOUT:
                self._watched[descriptor].read_some()
        return bool(events)

    def run(self, until: Callable[[], object], stall: Optional[float] = None) -> bool:
        """With `stall`, it gives up after that many seconds in which nothing happens, since a
        daemon may hold a user back. Returns whether `until` came true."""
        while not until():
            if not self.step(stall or self.patience):
                assert stall, f"waited {self.patience}s in vain, with {self.tally()}"
                return False
        return True

    def flush(self, stall: Optional[float] = None) -> bool:
        return self.run(lambda: not any(c.unsent for c in reversed(self.clients)), stall)

    def finish(self, clients: Optional[Sequence[Client]] = None) -> Counter[str]:
        """Until each has an outcome, or has sent all while another was refused."""
        group = self.clients if clients is None else clients

        def over() -> bool:
            if any(client.unsent for client in reversed(group)):
                return False
            names = {client.outcome for client in group}
            return "waiting" not in names or bool(names - {"ok", "waiting"})

        self.run(over)
        return self.tally(group)

    def tally(self, clients: Optional[Sequence[Client]] = None) -> Counter[str]:
        return Counter(client.outcome for client in (self.clients if clients is None else clients))

    def close(self) -> None:
        for client in self.clients:
            client.close()
