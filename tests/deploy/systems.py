"""The Python of each board's system: its version, its pip, and the packages that apt has put beside it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
JETPACK_6_PIP = ["pip==22.0.2", "setuptools==59.6.0", "packaging==21.3", "pyparsing==2.4.7"]
"""As in Ubuntu 22.04."""


def _python_3_10():
    if program := shutil.which("python3.10"):
        command = [program, "-c", "import sys; print(sys._base_executable)"]
        # pyenv's shim runs a version only when it is selected.
        found = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYENV_VERSION": "3.10"})
        if found.returncode == 0:
            return found.stdout.strip()
    pytest.skip("needs python3.10 on the PATH, as from `uv python install 3.10` or pyenv")


def pip_install(folder, *arguments):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if "NewConnectionError" in done.stderr and done.returncode:
        pytest.skip("needs a package index")
    assert done.returncode == 0, done.stderr


def jetpack_6_python(root, packages):
    """A Python 3.10 under `root` that has only these packages, in a folder apart from site-packages as on Debian.

    Debian's pip 22.0.2 does not hide that folder from a package's build.
    """
    python = _python_3_10()
    library = subprocess.check_output([python, "-c", "import os; print(os.path.dirname(os.__file__))"], text=True)[:-1]
    own_library, apt_packages = root / "lib/python3.10", root / "lib/python3/dist-packages"
    (own_library / "site-packages").mkdir(parents=True)
    for entry in Path(library).iterdir():
        if entry.name not in ("__pycache__", "site.py", "site-packages", "sitecustomize.py", "EXTERNALLY-MANAGED"):
            (own_library / entry.name).symlink_to(entry)
    site = Path(library, "site.py").read_text()
    patch = f"    return sitepackages + [{str(apt_packages)!r}] * (sys.base_prefix in prefixes)\n"
    (own_library / "site.py").write_text(site.replace("    return sitepackages\n", patch))
    (root / "bin").mkdir()
    program = Path(shutil.copy(os.path.realpath(python), root / "bin/python3"))
    pip_install(apt_packages, "--no-deps", "--only-binary=:all:", "--python-version=3.10", *packages)
    return program
