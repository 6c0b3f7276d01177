"""The Python of each board's system: its version, its pip, and the packages that apt has put beside it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
JETPACK_6_PIP = ["pip==22.0.2", "setuptools==59.6.0", "packaging==21.3", "pyparsing==2.4.7"]
"""These three lists have the versions of Ubuntu 22.04."""
JETPACK_6_PURE_PACKAGES = [
    *JETPACK_6_PIP,
    *("click==8.0.3", "idna==3.3", "jinja2==3.0.3", "protobuf==3.12.4", "pygments==2.11.2"),
    *("python-dateutil==2.8.1", "pytz==2022.1", "six==1.16.0"),
]
JETPACK_6_PACKAGES = [
    *JETPACK_6_PURE_PACKAGES,
    *("cryptography==3.4.8", "cycler==0.11.0", "fonttools==4.29.1", "kiwisolver==1.3.2", "markupsafe==2.0.1"),
    *("matplotlib==3.5.1", "numpy==1.21.5", "pillow==9.0.1", "scipy==1.8.0"),
]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "edgeinspect-tests")
_EMULATED_PYTHON = """#!/bin/sh
exec qemu-aarch64-static -cpu cortex-a76 -L {root} -0 "$0" {root}/usr/bin/python3.11 "$@"
"""


def _python_3_10():
    if program := shutil.which("python3.10"):
        command = [program, "-c", "import sys; print(sys._base_executable)"]
        # pyenv's shim runs a version only when it is selected.
        found = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYENV_VERSION": "3.10"})
        if found.returncode == 0:
            return found.stdout.strip()
    pytest.skip("needs python3.10 on the PATH, as from `uv python install 3.10` or pyenv")


def jetpack_6_python(root, packages):
    """A Python 3.10 under `root` that has only these packages, in a folder apart from site-packages as on Ubuntu.

    pip 22.0.2 does not hide that folder from a package's build.
    """
    python = Path(_python_3_10()).resolve()
    library, apt_packages, wheels = root / "lib/python3.10", root / "lib/python3/dist-packages", root / "wheels"
    left_out = shutil.ignore_patterns("__pycache__", "config-*", "idlelib", "site-packages", "sitecustomize.py", "test")
    shutil.copytree(python.parents[1] / "lib/python3.10", library, ignore=left_out)
    for shared_library in python.parents[1].glob("lib/libpython3.10.so.*"):
        shutil.copy(shared_library, root / "lib")
    with_apt_packages = f"    return sitepackages + [{str(apt_packages)!r}] * (sys.base_prefix in prefixes)\n"
    _edit(library / "site.py", "    return sitepackages\n", with_apt_packages)
    _edit(library / "ensurepip/__init__.py", "sysconfig.get_config_var('WHEEL_PKG_DIR')", repr(str(wheels)))
    _add_packages(apt_packages, wheels, packages)
    (root / "bin").mkdir()
    return Path(shutil.copy(python, root / "bin/python3"))


def debian_arm64_python(root, packages=()):
    """Debian 12's Python under QEMU. Packages, if given, replace Debian's own pip and go beside it."""
    if not all(map(shutil.which, ("mmdebstrap", "qemu-aarch64-static", "aarch64-linux-gnu-g++"))):
        pytest.skip("needs mmdebstrap, qemu-user-static and g++-aarch64-linux-gnu")
    if not (debian := _CACHE / "bookworm-arm64.tar").exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        options = ["--quiet", "--variant=extract", "--arch=arm64", "--include=python3-venv,libstdc++6"]
        subprocess.run(["mmdebstrap", *options, "bookworm", _CACHE / "unfinished.tar"], check=True)
        (_CACHE / "unfinished.tar").rename(debian)
    root.mkdir()
    # The device's own /etc, /var and the like must not be hidden by the emulated system's.
    subprocess.run(["tar", "-xf", debian, "-C", root, "./lib", "./usr"], check=True)
    if packages:
        shutil.rmtree(root / "usr/share/python-wheels")
        _add_packages(root / "usr/lib/python3/dist-packages", root / "usr/share/python-wheels", packages)
    program = root / "usr/bin/emulated-python"
    program.write_text(_EMULATED_PYTHON.format(root=root))
    program.chmod(0o755)
    return program


def _add_packages(folder, venv_wheels, packages):
    """`venv_wheels` is where the system keeps the pip that it gives to a new environment."""
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.10", "--ignore-requires-python"]
    _pip("install", *options, "--no-compile", "--target", folder, *packages)
    _pip("download", *options, "--dest", venv_wheels, *JETPACK_6_PIP[:2])


def _pip(*arguments):
    done = subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True)
    if done.returncode and "NewConnectionError" in done.stderr:
        pytest.skip("needs a package index")
    assert done.returncode == 0, done.stderr


def _edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
