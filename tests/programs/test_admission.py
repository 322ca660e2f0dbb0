"""A real Kubernetes API server judges the manual's manifests. No pod runs. This is run by hand:

    micromamba create -p DIR -c conda-forge kubernetes-server kubernetes-client etcd
    PATH=DIR/bin:$PATH tests/harness/run tests/programs/test_admission.py
"""

import json

import pytest
from harness import wait_until
from manifests import objects

SERVER = "--server=https://127.0.0.1:6443", "--token=admin", "--insecure-skip-tls-verify"
STARTING = 120  # seconds


@pytest.fixture
def kubectl(cluster):
    host = cluster.host("a")
    host.shell("openssl genrsa -out key 2048; echo admin,admin,0,system:masters >tokens")
    env = {"HOME": host.folder, "KUBECONFIG": host.folder / "kubeconfig"}
    host.spawn("etcd", "--data-dir=etcd", "--listen-client-urls=http://127.0.0.1:2379",
               "--advertise-client-urls=http://127.0.0.1:2379",
               "--listen-peer-urls=http://127.0.0.1:2380")
    wait_until(lambda: host.is_listening(2379), "etcd", STARTING)
    host.spawn("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=certificates",
               "--bind-address=127.0.0.1", f"--advertise-address={host.address}",
               "--token-auth-file=tokens", "--service-account-issuer=test",
               "--service-account-key-file=key", "--service-account-signing-key-file=key",
               "--service-cluster-ip-range=10.96.0.0/24")

    def run(*words, given=None):
        process = host.spawn("kubectl", *SERVER, "--namespace=tenant", *words, env=env)
        process.write(json.dumps(given).encode() if given else b"")
        process.close_input()
        return process.wait(STARTING)

    wait_until(lambda: run("get", "--raw=/readyz").status == 0, "the API server", STARTING)
    for words in [
        ["set-cluster", "c", *SERVER[::2]],
        ["set-credentials", "u", SERVER[1]],
        ["set-context", "c", "--cluster=c", "--user=u"],
        ["use-context", "c"],
    ]:
        host.spawn("kubectl", "config", *words, env=env).expect(0)
    host.spawn("kube-controller-manager", "--kubeconfig", env["KUBECONFIG"], "--leader-elect=false",
               "--secure-port=0", "--controllers=job,serviceaccount")
    run("create", "namespace", "tenant").expect(0)
    levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
    run("label", "namespace", "tenant", *levels).expect(0)
    return run


def test_the_restricted_level_admits_the_jobs_and_their_pods(kubectl):
    def create(manifest):
        return kubectl("create", "--warnings-as-errors", "--validate=strict", "-f-", given=manifest)

    def pods():
        found = kubectl("get", "pods", "-ojson").json()["items"]
        return found if len(found) == 5 else None

    manifests = objects()
    (jobs,) = manifests["JobSet"]["spec"]["replicatedJobs"]
    child = manifests["Job"] | {"metadata": {"name": "child"}} | jobs["template"]
    for manifest in manifests["Service"], manifests["Job"], child:
        create(manifest).expect(0)

    made = wait_until(pods, "the pods", STARTING)
    selector = manifests["Service"]["spec"]["selector"].items()
    chosen = [pod for pod in made if selector <= pod["metadata"]["labels"].items()]
    names = sorted("{hostname}.{subdomain}".format(**pod["spec"]) for pod in chosen)
    assert names == [f"train-{index}.train" for index in range(3)]
    for pod in chosen:
        assert "batch.kubernetes.io/controller-uid" in pod["metadata"]["labels"]
        assert "JOB_COMPLETION_INDEX" in [v["name"] for v in pod["spec"]["containers"][0]["env"]]

    child["metadata"]["name"] = "privileged"
    child["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "hostPath": {"path": "/run"}}]
    assert 'would violate PodSecurity "restricted' in create(child).expect(1).err
