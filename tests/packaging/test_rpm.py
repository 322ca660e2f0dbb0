"""That the RPM spec fits what is installed. build-from-source compiles through it as well."""

import re
import shutil

import pytest

from harness import BUILD, CLI, SOURCE
from harness.packing import run

SPEC = SOURCE / "packaging/rpm/rdma-rendezvous.spec"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """rpmbuild packs a root that is already filled, and fails if the spec leaves a file out."""
    top = tmp_path_factory.mktemp("rpm")
    root = top / "root"
    run("cmake", "--install", BUILD, "--prefix", "/usr", "--strip", DESTDIR=str(root))
    (root / "etc/rdma-rendezvous").mkdir(parents=True)
    shutil.copy(SOURCE / "packaging/rdma-rendezvous.conf", root / "etc/rdma-rendezvous")
    run("gzip", *root.glob("usr/share/man/*/*"))
    run("strip", "--strip-debug", *root.rglob("*.a"))
    (root / "usr/lib/python3.11").mkdir()
    (root / "usr/lib/python3/dist-packages").rename(root / "usr/lib/python3.11/site-packages")
    macros = {
        "_topdir": top,
        "_binary_payload": "w1.gzdio",
        "_libdir": "/" + str(next(root.rglob("librdma-rendezvous.so")).parent.relative_to(root)),
    }
    options = [f"--define={name} {value}" for name, value in macros.items()]
    options += ["--short-circuit", "--noclean", "--nodeps", "--buildroot", root]
    run("rpmbuild", "-bb", *options, SPEC)
    return sorted(top.glob("RPMS/*/*.rpm"))


def test_the_packages_have_the_programs_version_and_the_licence(packages):
    version = run(CLI, "--version").split()[1]
    lines = run("rpm", "-qp", "--queryformat", "%{VERSION} %{LICENSE}\n", *packages).splitlines()
    assert len(lines) == 5
    assert all(line.startswith(f"{version} Apache-2.0") for line in lines)


def test_the_configuration_outlives_an_upgrade(packages):
    files = run("rpm", "-qp", "--queryformat", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]", *packages)
    assert re.search("^/etc/rdma-rendezvous/rdma-rendezvous.conf cn$", files, re.MULTILINE)


def test_rpmlint_finds_no_error(packages):
    report = run("rpmlint", "--rpmlintrc", SPEC.with_suffix(".rpmlintrc"), SPEC, *packages)
    assert "5 packages and 1 specfiles checked; 0 errors" in report
