"""What the Debian packages hold. tests/service/test_systemd.py installs them."""

import re
from pathlib import Path

import pytest

from harness.packing import check_licences, debian_packages, run

SERVICE = "rdma-rendezvous"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    paths = debian_packages(tmp_path_factory.mktemp("deb"))
    return {path.name.partition("_")[0]: path for path in paths}


@pytest.fixture(scope="module")
def roots(packages):
    for path in packages.values():
        run("dpkg-deb", "-x", path, path.with_suffix(""))
    return {name: path.with_suffix("") for name, path in packages.items()}


def related(package, field):
    return {item.split()[0] for item in run("dpkg-deb", "-f", package, field).split(",")}


def test_lintian_finds_no_error(packages):
    run("lintian", "--allow-root", "--fail-on", "error", *packages.values())


def test_each_package_holds_its_part(roots):
    parts = {
        SERVICE: "rdma-rendezvousd.service",
        "rdma-rendezvous-tools": "rdma-rendezvousd.8.gz",
        "librdma-rendezvous1": "librdma-rendezvous.so.1",
        "librdma-rendezvous-verbs1": "librdma-rendezvous-verbs.so.1",
        "librdma-rendezvous-dev": "librdma-rendezvous.a",
        "python3-rdma-rendezvous": "aio.py",
    }
    assert set(roots) == set(parts)
    for name, file in parts.items():
        assert [holder for holder, root in roots.items() if any(root.rglob(file))] == [name]


def test_each_package_depends_on_what_it_loads(packages, roots):
    for name in "rdma-rendezvous-tools", "librdma-rendezvous1", "librdma-rendezvous-verbs1":
        binaries = [*roots[name].glob("usr/bin/*"), *roots[name].rglob("*.so.1")]
        needed = set(re.findall(r"Shared library: \[(.*)\]", run("readelf", "-d", *binaries)))
        depends = related(packages[name], "Depends")
        files = {Path(path).name for path in run("dpkg", "-L", *depends - set(roots)).split()}
        files |= {path.name for ours in depends & set(roots) for path in roots[ours].rglob("*")}
        assert needed and needed <= files
        assert not any(other.endswith("-dev") for other in depends)


def test_the_library_brings_none_of_the_daemons_dependencies(packages):
    depends = " ".join(related(packages["librdma-rendezvous1"], "Depends"))
    assert not re.search("libuv|libssl|libibverbs|rdma-rendezvous", depends)


def test_each_package_names_its_licence_and_carries_the_notices(roots):
    for name, root in roots.items():
        folder = root / "usr/share/doc" / name
        assert "\nLicense: Apache-2.0\n" in (folder / "copyright").read_text()
        [own] = re.findall(r"/usr/share/common-licenses/\S+\d", (folder / "copyright").read_text())
        check_licences(Path(own).read_text() + run("zcat", folder / "NOTICES.gz"))


def test_the_headers_bring_what_pkg_config_asks_for(packages):
    assert related(packages["librdma-rendezvous-dev"], "Recommends") == {
        "libfmt-dev",
        "libibverbs-dev",
    }
