"""The build under test, packed and installed by the ordinary tools."""

import os
import re
import subprocess
from pathlib import Path

from .build import BUILD, SOURCE

# A clause from each licence's text.
CLAUSES = {
    "Apache-2.0": "each Contributor hereby grants to You a perpetual, worldwide",
    "MIT": "Permission is hereby granted, free of charge, to any person",
    "BSD-2-Clause": "THIS SOFTWARE IS PROVIDED BY THE AUTHOR ``AS IS''",
    "BSD-3-Clause": "may be used to endorse or promote products",
    "ISC": "Permission to use, copy, modify, and distribute this software for any purpose",
    "Linux-OpenIB": "- Redistributions in binary form must reproduce the above copyright notice",
    "GCC-exception-3.1": "You have permission to propagate a work of Target Code",
}
HOLDERS = "Milo Yip", "Victor Zverovich", "University of Cincinnati", "Topspin", "Joyent"


def check_licences(shipped: str, named: str = "Apache-2.0") -> None:
    """What was shipped has the others' copyright lines, and the text of each licence that it names
    in brackets, or that the SPDX expression `named` does."""
    names = {*named.split(" AND "), *re.findall(r" \(([A-Z][\w.-]+)\)[,\n]", shipped)}
    assert "MIT" in names
    words = " ".join(shipped.split())
    assert [name for name in names if CLAUSES[name] not in words] == []
    assert [name for name in HOLDERS if not re.search(f"Copyright .*{name}", shipped)] == []


def run(*argv: object, **variables: str) -> str:
    """The output of a command that must succeed. Keywords become environment variables."""
    command = [str(word) for word in argv]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def debian_packages(folder: Path) -> list[Path]:
    """Compressed lightly, since xz is slow in an emulated guest."""
    paths = run(SOURCE / "packaging/build-deb", folder, BUILD, DPKG_DEB_COMPRESSOR_TYPE="gzip")
    return [Path(path) for path in paths.splitlines()]
