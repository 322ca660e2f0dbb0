"""Two guests with a daemon each, shared by this folder. node1's MTU is 4096, and node2's 1024."""

import shlex

import pytest

from harness import BUILD
from harness.guest import two_guests


@pytest.fixture(scope="session")
def nodes():
    build = shlex.quote(str(BUILD))
    preamble = f"cd /tmp; export RDZV_BUILD={build} PATH={build}/bin:$PATH"
    with two_guests(preamble, spare=True) as (a, b):
        key = a.run("rdma-rendezvous keygen /run/key >&2; base64 -w0 /run/key").out
        b.run(f"umask 077; base64 -d <<<{key} >/run/key; ip link set eth0 mtu 1500")
        for guest in a, b:
            guest.start("mkdir /run/rdma-rendezvous; exec rdma-rendezvousd --key-file /run/key")
        for guest in a, b:
            guest.run("for _ in {1..50}; do rdma-rendezvous status && exit; done; exit 1")
        yield a, b


@pytest.fixture
def a(nodes):
    return nodes[0]


@pytest.fixture
def b(nodes):
    return nodes[1]
