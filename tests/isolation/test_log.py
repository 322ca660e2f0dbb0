"""Whoever reads the daemon's log cannot stop the daemon by not reading."""

import os
import re
import signal
import socket
import termios
import tty
from contextlib import suppress
from pathlib import Path

import pytest

from harness import wait_until

# Runs a command with the descriptor that comes over a socket as its standard error, and as its 9.
ADOPT = """
import os, socket, sys
with socket.socket(socket.AF_UNIX) as giver:
    giver.connect(sys.argv[1])
    (log,) = socket.recv_fds(giver, 1, 1)[1]
os.dup2(log, 2), os.dup2(log, 9), os.execvp(sys.argv[2], sys.argv[2:])
"""


class Output:
    """A pipe, a socket like the journal's, or a terminal, which takes nothing until it is read."""

    def __init__(self, kind):
        self.kind = kind
        self.text = ""
        if kind == "terminal":
            self.reader, self.writer = os.openpty()
            tty.setraw(self.writer)
            termios.tcflow(self.writer, termios.TCOOFF)
        else:
            pair = os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]
            self.reader, self.writer = pair
            os.set_blocking(self.writer, False)
            with suppress(BlockingIOError):
                while os.write(self.writer, b"\n" * 4096):
                    pass
            os.set_blocking(self.writer, True)
        os.set_blocking(self.reader, False)

    def read(self):
        if self.kind == "terminal":
            termios.tcflow(self.writer, termios.TCOON)
        with suppress(BlockingIOError):
            while True:
                self.text += os.read(self.reader, 1 << 16).decode()
        return self.text


@pytest.fixture(params=["pipe", "socket", "terminal"])
def output(request):
    made = Output(request.param)
    yield made
    os.close(made.reader)
    os.close(made.writer)


def start(cluster, output, **settings):
    host = cluster.host("a")
    path = str(host.folder / "giver")
    giver = cluster.keep(socket.create_server(path, family=socket.AF_UNIX))
    wrapper = ["python3", "-c", ADOPT, path]
    host.start_daemon(security="closed", wrapper=wrapper, wait=False, **settings)
    socket.send_fds(cluster.keep(giver.accept()[0]), [b"!"], [output.writer])
    host.wait_for_daemon()
    return host


def fail_a_job(host, name):
    """The daemon logs each."""
    host.barrier(name, 0, 2, timeout="1ms").failure(3, "timeout")


def test_the_daemon_serves_and_stops_while_its_log_is_full(cluster, output):
    host = start(cluster, output)
    fail_a_job(host, "job")
    host.daemon.process.signal(signal.SIGHUP)
    assert host.exchange("job", 0, 1, "served").json() == ["served"]
    flags = re.search(r"flags:\s+(\d+)", Path(f"/proc/{host.daemon.pid}/fdinfo/9").read_text())
    assert not int(flags[1], 8) & os.O_NONBLOCK, "others that share the output are affected"
    host.daemon.stop()


def test_dropped_lines_are_counted_and_the_log_resumes(cluster, output):
    host = start(cluster, output)
    for j in range(3):
        fail_a_job(host, f"lost{j}")
    report = wait_until(lambda: re.search(r"dropped (\d+) lines", output.read()), "the count")
    assert int(report[1]) == 1 + 3  # the first says that the daemon is ready
    wait_until(lambda: host.metric("log_lines_dropped_total") == 4, "the metric")
    fail_a_job(host, "kept")
    wait_until(lambda: '"kept"' in output.read(), "a later line")
    assert "lost" not in output.text


@pytest.mark.parametrize("output", ["pipe"], indirect=True)
def test_a_line_that_fits_only_in_part_is_finished_later(cluster, output):
    host = start(cluster, output, log_level="error")
    os.read(output.reader, 4096)
    # The error quotes the file's name, in which each of these characters takes four.
    folder = host.folder.joinpath(*["\x01" * 250] * 8)
    (host.folder / "config").write_text(f"key-file = {folder}/end\n")
    host.daemon.process.signal(signal.SIGHUP)
    host.status()
    wait_until(lambda: re.search(r"/end .*\n", output.read()), "the line's end")
    (line,) = output.text.strip().splitlines()
    assert "cannot reload" in line and line.count("\\x01") == 250 * 8
