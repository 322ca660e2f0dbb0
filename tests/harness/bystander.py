"""Another user, who makes small calls while a daemon is under load."""

import os
from contextlib import contextmanager, suppress
from typing import Iterator

from .crowd import JSON, LEAVE, connect_as, exchange, join
from .host import Host
from .waiting import PATIENCE
from .wire import HELLO, RESULT, read_outcome

BYSTANDER = 4321


def small_call(host: Host) -> None:
    """Connects, and exchanges a little JSON in a job of one."""
    with connect_as(BYSTANDER, host) as connection:
        connection.settimeout(PATIENCE)
        request = [HELLO, join("small", 0, 1), *exchange(0, b'{"qp":7}', JSON)]
        connection.sendall(b"".join(request))
        reply = read_outcome(connection)
        assert reply[0] == RESULT and b'{"qp":7}' in reply, reply
        connection.sendall(LEAVE)


@contextmanager
def ahead_of(host: Host) -> Iterator[None]:
    """Runs this thread on the daemon's processor, and before the daemon whenever both could run.
    The daemon then does no work while this thread is held up, however busy the machine is."""
    usual = os.sched_getaffinity(0)
    for thread in [0, *map(int, os.listdir(f"/proc/{host.daemon.pid}/task"))]:
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, {max(usual)})
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError:  # as in most containers
        os.setpriority(os.PRIO_PROCESS, host.daemon.pid, 5)
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, usual)
