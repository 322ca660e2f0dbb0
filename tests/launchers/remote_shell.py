"""Stands in for ssh, so that a real launcher starts its ranks on the hosts of a cluster."""

from pathlib import Path

from harness import Cluster


def remote_shell(cluster: Cluster) -> Path:
    """Like ssh, it takes options, a host and a command, and passes no variables on."""
    skip_options = 'while [ "${1#-}" != "$1" ]; do [ "$1" != -p ] || shift; shift; done'
    script = ["#!/bin/sh", skip_options, "case ${1#*@} in"]
    for host in cluster.hosts:
        resident = host.spawn("sh", "-c", "echo here; exec cat")
        resident.wait_for_output("here")
        own = f"RDMA_RENDEZVOUS_SOCKET={host.socket} TMPDIR={host.folder} HOME={host.folder}"
        script.append(f"  {host.name}) pid={resident.pid} own='{own}' ;;")
    enter = 'exec nsenter -t "$pid" -n -u -m -w env -i PATH="$PATH" $own sh -c "$*"'
    path = cluster.folder / "ssh"
    path.write_text("\n".join([*script, "esac", "shift", skip_options, enter, ""]))
    path.chmod(0o755)
    return path
