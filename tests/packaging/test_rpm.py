"""That the RPM spec fits what is installed. build-from-source compiles through it as well."""

import re
import shutil

import pytest

from harness import BUILD, CLI, SOURCE
from harness.packing import check_licences, run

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


def test_the_libraries_carry_the_text_of_each_licence_that_is_named(packages):
    [libraries] = (path for path in packages if "-libs-" in path.name)
    unpack = 'rpm2archive - <"$0" | tar -xzO --wildcards "*/LICENSE" "*/NOTICES"'
    named = run("rpm", "-qp", "--queryformat", "%{LICENSE}", libraries)
    check_licences(run("sh", "-c", unpack, libraries), named)


@pytest.mark.parametrize("upgrade", [0, 1])
def test_only_a_removal_takes_the_journal(packages, upgrade):
    [service] = (path for path in packages if re.match(r"rdma-rendezvous-\d", path.name))
    script = run("rpm", "-qp", "--queryformat", "%{POSTUN}", service)
    in_a_run_of_its_own = f"""mount -t tmpfs tmpfs /run
        mkdir -p /run/private/rdma-rendezvousd/journal
        ln -s private/rdma-rendezvousd /run/rdma-rendezvousd
        sh -c "$0" postun {upgrade}
        find /run -path '*rdma*'"""
    left = run("unshare", "-rm", "sh", "-ec", in_a_run_of_its_own, script).split()
    assert len(left) == 3 * upgrade


def test_the_configuration_outlives_an_upgrade(packages):
    files = run("rpm", "-qp", "--queryformat", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]", *packages)
    assert re.search("^/etc/rdma-rendezvous/rdma-rendezvous.conf cn$", files, re.MULTILINE)


def test_rpmlint_finds_no_error(packages):
    report = run("rpmlint", "--rpmlintrc", SPEC.with_suffix(".rpmlintrc"), SPEC, *packages)
    assert "5 packages and 1 specfiles checked; 0 errors" in report
