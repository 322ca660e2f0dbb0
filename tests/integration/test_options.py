"""The daemon's command line."""

import pytest

from harness import DAEMON


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--config"], "--config"),
        (["--key-file", ""], "--key-file: it needs a value"),
        (["--key-file", "--insecure"], "--key-file: it needs a value"),
        (["--insecure=false"], "insecure"),
        (["--insecur"], 'unknown option "--insecur"'),
        (["--listen", "10.0.0.1", "10.0.0.2"], 'unknown option "10.0.0.2"'),
        (["--log-level=loud"], '--log-level: "loud" is not error, warning, info or debug'),
        (["--key-file=key", "--insecure"], "--key-file and --insecure exclude each other"),
    ],
)
def test_misuse_exits_2_and_names_the_option(cluster, arguments, cause):
    run = cluster.spawn(DAEMON, "--check-config", *arguments).expect(2)
    assert cause in run.err and run.out == ""


def test_the_last_of_a_repeated_option_wins_and_listen_adds_up(cluster):
    a = cluster.host("a")
    a.start_daemon("--name=first", "--listen=[::1]", "--name", "last", "--listen", "[::1]:7001")
    assert (a.status()["name"], a.status()["listening"]) == ("last", ["[::1]:7477", "[::1]:7001"])
