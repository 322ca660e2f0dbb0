"""A key file of format version 1 keeps opening the same TLS links. Never change the record."""

import pytest
from harness import PORT, wait_until
from harness.wire import mesh_hello

# Each key by its fingerprint, which is its identity in the handshake.
KEYS = {
    "dc2f93848b58dd02": "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
    "50f55a89f0fdd6e0": "fffefdfcfbfaf9f8f7f6f5f4f3f2f1f0efeeedecebeae9e8e7e6e5e4e3e2e1e0",
}
RECORD = "# A comment.\n" + "".join(f"rdzv-key-v1:{secret}\n" for secret in KEYS.values())


@pytest.mark.parametrize("group", ["X25519", "P-256"])
@pytest.mark.parametrize("fingerprint", KEYS)
def test_another_tls_client_with_the_key_gets_the_daemons_hello(cluster, fingerprint, group):
    key_file = cluster.folder / "cluster.key"
    key_file.touch(0o600)
    key_file.write_text(RECORD)
    [host] = cluster.daemons("alpha")
    options = f"""-connect {host.address}:{PORT} -quiet -tls1_3 -groups {group}
        -ciphersuites TLS_AES_128_GCM_SHA256 -psk_identity {fingerprint} -psk {KEYS[fingerprint]}"""
    peer = host.spawn("openssl", "s_client", *options.split())
    peer.write(mesh_hello(2, 2))
    wait_until(lambda: "alpha" in peer.out or not peer.running, "an answer")
    assert peer.out_file.read_bytes()[4:].startswith(b"\1\x0frdma-rendezvous\2"), peer
