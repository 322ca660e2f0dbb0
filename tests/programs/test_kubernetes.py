"""Runs the commands of the manual's manifests, on hosts that stand in for their pods."""

import json

from harness import cannot_run, needs_other_users, program
from manifests import objects, variables
from runs import SECRET, printed


def start_pods(cluster, spec, subdomain, pods, command=None, **more):
    """`pods` gives each name's index and labels. As in a cluster, a bare name does not resolve."""
    needs_other_users()
    hosts = [cluster.host(name) for name in pods]
    (container,) = spec["containers"]
    started = []
    for host, (index, labels) in zip(hosts, pods.values()):
        names = (f"{other.address} {other.name}.{subdomain}" for other in hosts)
        host.set_names(f"{host.address} {host.name}", *names)
        host.shell("mount -t tmpfs tmpfs /dev/shm")
        (host.folder / "mpi-app").symlink_to(program("open-mpi-rank"))
        env = variables(container, labels, SECRET) | {"JOB_COMPLETION_INDEX": index, "HOME": "/"}
        uid = spec["securityContext"]["runAsUser"]
        started.append(host.spawn(*command or container["command"], env=env | more, uid=uid))
    return started


def test_the_job_runs_an_mpi_program(cluster):
    if not program("open-mpi-rank").exists():
        cannot_run("Open MPI was not installed when this was built (libopenmpi-dev)")
    spec = objects()["Job"]["spec"]
    labels = {"batch.kubernetes.io/controller-uid": "8a6d2126"}
    pods = {f"train-{index}": (index, labels) for index in range(spec["completions"])}
    pod = spec["template"]["spec"]
    # The hosts share their processors, and have no adapters to look for.
    quick = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^ofi,openib"}
    quick["OMPI_MCA_mpi_yield_when_idle"] = "1"
    started = start_pods(cluster, pod, pod["subdomain"], pods, **quick)
    assert printed(started) == [[rank, 21, 2] for rank in range(6)]


def test_the_pods_of_the_jobset_are_one_job(cluster):
    """With `exchange` in place of `check`, which needs a device."""
    (jobs,) = objects()["JobSet"]["spec"]["replicatedJobs"]
    spec = jobs["template"]["spec"]
    common = {"global-replicas": jobs["replicas"], "jobset-uid": "a41ca18a", "restart-attempt": 0}
    common["coordinator"] = "check-workers-0-0.check"
    pods = {}
    for job in range(jobs["replicas"]):
        labels = common | {"job-global-index": job}
        labels = {f"jobset.sigs.k8s.io/{name}": str(value) for name, value in labels.items()}
        pods |= {f"check-workers-{job}-{i}": (i, labels) for i in range(spec["completions"])}
    pod = spec["template"]["spec"]
    *run, _, check = pod["containers"][0]["command"]
    assert check == "check"
    command = *run, "sh", "-c", 'rdma-rendezvous exchange --data "\\"$(hostname)\\""'
    for started in start_pods(cluster, pod, "check", pods, command):
        assert json.loads(started.expect(0).out) == list(pods)
