"""Builds the wheel for pip (PEP 517), with the module, the libraries, the tool and the daemon.

It needs nothing but Python and what CMake needs, so pip's isolated build works with no index. The
setting `build-dir` names a CMake build folder to take the programs from, in place of a new one.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sysconfig
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

SOURCE = Path(__file__).resolve().parents[2]
PACKAGE = "rdma_rendezvous"
PROGRAMS = "rdma-rendezvous", "rdma-rendezvousd"
LIBRARIES = "librdma-rendezvous.so.1", "librdma-rendezvous-verbs.so.1"
# The wheel leaves these out, but "cmake --install" needs them.
ARCHIVES = "rdma_rendezvous_static", "rdma_rendezvous_verbs_static"
# Few hosts have these. OpenSSL and rdma-core stay the host's, for its updates and its drivers.
BUNDLED = r"libfmt|libuv"
# The others are those of code that is compiled in or bundled. See NOTICES.
LICENCES = "Apache-2.0 AND MIT AND BSD-2-Clause AND BSD-3-Clause AND ISC AND Linux-OpenIB"
SOURCES = (
    "CMakeLists.txt LICENSE README.md pyproject.toml "
    "client common daemon docs packaging proto systemd"
).split()

Settings = dict[str, str] | None


def _project(pattern: str) -> str:
    found = re.search(rf"project\([^)]*{pattern}", (SOURCE / "CMakeLists.txt").read_text())
    assert found
    return found[1]


def _version() -> str:
    return _project(r"VERSION (\S+)")


def _metadata() -> str:
    summary = _project('DESCRIPTION "(.*)"')
    return (
        f"Metadata-Version: 2.1\nName: rdma-rendezvous\nVersion: {_version()}\n"
        f"Summary: {summary}\nLicense: {LICENCES}\nRequires-Python: >=3.10\n"
        "Description-Content-Type: text/markdown\n\n"
        + (SOURCE / "README.md").read_text(encoding="utf-8")
    )


def _cmake(*arguments: object) -> None:
    if not shutil.which("cmake") or subprocess.run(["cmake", *map(str, arguments)]).returncode:
        raise SystemExit(
            "cannot build rdma-rendezvous. That needs CMake, make, pkg-config, a C++20 compiler, "
            "and the headers of libuv, RapidJSON, fmt, rdma-core, CLI11 and OpenSSL 3. Install "
            "those, or a wheel that was built on a machine like this one"
        )


def _compile(build: Path) -> Path:
    options = "-DRDZV_TESTS=OFF", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_INSTALL_LIBDIR=lib"
    _cmake("-S", SOURCE, "-B", build, *options)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))
    _cmake("--build", build, "--parallel", jobs, "--target", *PROGRAMS, *ARCHIVES)
    return build


def _native_files(prefix: Path) -> dict[str, Path]:
    """By their paths under the prefix, which their run paths rely on."""
    ours = [prefix / "bin" / name for name in PROGRAMS]
    ours += [next(prefix.rglob(name)) for name in LIBRARIES]
    files = {str(path.relative_to(prefix)): path for path in ours}
    loaded = subprocess.check_output(["ldd", *ours], text=True)
    for name, path in re.findall(rf"((?:{BUNDLED})\.so\S*) => (/.*) \(0x", loaded):
        files[str(ours[-1].with_name(name).relative_to(prefix))] = Path(path)
    return files


def _package(prefix: Path) -> dict[str, bytes]:
    module = SOURCE / "client/python" / PACKAGE
    native = _native_files(prefix)
    files = {path.name: path for path in [*module.glob("*.py"), module / "py.typed"]}
    files |= {f"_native/{name}": path for name, path in native.items()}
    contents = {name: path.read_bytes() for name, path in files.items()}
    libraries = next(Path(name).parent for name in native if name.endswith(LIBRARIES))
    contents["library-folder"] = f"_native/{libraries}\n".encode()
    return {f"{PACKAGE}/{name}": data for name, data in contents.items()}


def _record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with TemporaryDirectory() as scratch:
        build = (config_settings or {}).get("build-dir") or _compile(Path(scratch, "build"))
        prefix = Path(scratch, "prefix")
        _cmake("--install", build, "--prefix", prefix, "--strip")
        contents = _package(prefix)

    stem = f"{PACKAGE}-{_version()}"
    tag = "py3-none-" + re.sub(r"\W", "_", sysconfig.get_platform())
    scripts = [f"{name} = {PACKAGE}._programs:{name.replace('-', '_')}\n" for name in PROGRAMS]
    plugins = (SOURCE / "client/python/entry_points.txt").read_text()
    information = {
        "METADATA": _metadata(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: {__name__}\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": "".join([plugins, "\n[console_scripts]\n", *scripts]),
        "LICENSE": (SOURCE / "LICENSE").read_text(),
        "NOTICES": (SOURCE / "packaging/NOTICES").read_text(),
    }
    contents |= {f"{stem}.dist-info/{name}": text.encode() for name, text in information.items()}
    record = f"{stem}.dist-info/RECORD"
    lines = [*map(_record, contents, contents.values()), f"{record},,\n"]
    contents[record] = "".join(lines).encode()

    path = Path(wheel_directory, f"{stem}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/bin/" in name else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    def source_only(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if Path(entry.name).name in ("__pycache__", "target") else entry

    stem = f"{PACKAGE}-{_version()}"
    path = Path(sdist_directory, f"{stem}.tar.gz")
    with tarfile.open(path, "w:gz") as archive, TemporaryDirectory() as scratch:
        Path(scratch, "PKG-INFO").write_text(_metadata(), encoding="utf-8")
        for source in [Path(scratch, "PKG-INFO"), *(SOURCE / name for name in SOURCES)]:
            archive.add(source, f"{stem}/{source.name}", filter=source_only)
    return path.name
